"""All that touches Java: finding it, and reading Lucene indexes with it."""
