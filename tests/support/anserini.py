"""Comparing our indexes with those that Anserini builds."""

from gpusparse_pyserini import convert_index
from gpusparse_pyserini._index.opening import open_index
from support.lucene import pyserini
from support.sources import content_of


def assert_same_index(ours, lucene):
    """Terms, postings, norms, statistics, ties and deletions are equal, and so is all that a document stores."""
    theirs = lucene.with_name(f"{lucene.name}-converted")
    convert_index(lucene, theirs)
    content = content_of(ours)
    assert content | {"stored": False} == content_of(theirs)
    assert open_index(ours).deleted.tolist() == open_index(theirs).deleted.tolist()
    stored = pyserini("index.lucene").LuceneIndexReader(str(lucene)).reader.storedFields()
    for doc, fields in enumerate(content["stored"]):
        document = stored.document(doc)
        names = {field.name() for field in document.getFields().toArray()} - {"id"}
        assert fields == {name: document.get(name) for name in names}
