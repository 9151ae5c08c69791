"""Everything that calls Java or Pyserini: the exporter, stored documents, and downloads by name."""
