"""The HTTP server: its routes, its limits, and the batches that requests share."""
