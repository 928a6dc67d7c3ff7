"""The recipes of the commands that check a result."""
