"""The search for a design, and for the few scenarios that decide it."""
