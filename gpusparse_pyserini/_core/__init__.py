"""The data that all other layers share: the index on disk, query batches, keys, result arrays and scoring."""
