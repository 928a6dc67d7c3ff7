"""Two-stage programs: a variable that is made inside the callable belongs to its scenario."""
