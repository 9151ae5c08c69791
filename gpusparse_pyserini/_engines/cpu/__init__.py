"""The CPU engine, which searches the mapped index."""
