"""Pure functions over measurements."""
