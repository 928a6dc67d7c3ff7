"""Models of a table: what they read, what they are made of, and how they are saved."""
