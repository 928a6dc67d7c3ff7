"""The page in the browser: forms that come from the recipes, and runs in their own processes."""
