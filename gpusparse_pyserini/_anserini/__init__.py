"""Everything that calls Java or Pyserini: the exporter, stored documents, analysers, and downloads by name."""
