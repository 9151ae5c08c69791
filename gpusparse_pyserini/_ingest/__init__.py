"""Making an index from any source, updating and exporting one, and the cache of converted Lucene indexes."""
