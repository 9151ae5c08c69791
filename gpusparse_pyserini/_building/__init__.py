"""Making an index from any source, and the cache of converted Lucene indexes."""
