"""From topics and text to batches of term ids and weights."""
