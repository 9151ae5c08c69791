"""The HTTP server: its routes and its limits."""
