"""What an engine takes and gives: a batch of queries, a similarity, keys, and arrays of hits."""
