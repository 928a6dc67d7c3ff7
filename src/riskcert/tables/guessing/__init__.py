"""What is worked out from a file, where the user has not said it."""
