"""The host's side of a search: sizing, launching and proving attempts."""
