"""Recipes: JSON settings that turn a table into a result and its certificate."""
