"""From the keys that engines return to arrays, hit lists and run files."""
