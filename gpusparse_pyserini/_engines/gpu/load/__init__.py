"""Laying an index out in shards, and putting them on the GPU."""
