"""CIFF files, written by ciff-toolkit."""

from collections import defaultdict
from itertools import pairwise

import pytest


def write_ciff(path, collection):
    """A name that ends in .gz makes it gzipped."""
    lists = defaultdict(list)
    for number, (_, vector) in enumerate(collection):
        for term, weight in vector.items():
            lists[term].append((number, weight))
    return write_messages(path, lists.items(), enumerate(docid for docid, _ in collection))


def write_messages(path, lists, documents, **header):
    """Write (term, [(document, weight)]) and (document, docid) pairs, whether or not they make sense."""
    messages = pytest.importorskip("ciff_toolkit.ciff_pb2")
    lists, documents = list(lists), list(documents)
    counts = {"num_postings_lists": len(lists), "total_postings_lists": len(lists), "num_docs": len(documents)}

    def postings_list(term, postings):
        message = messages.PostingsList(term=term, df=len(postings), cf=sum(weight for _, weight in postings))
        for (previous, _), (doc, weight) in pairwise([(0, 0), *postings]):
            message.postings.add(docid=doc - previous, tf=weight)
        return message

    with pytest.importorskip("ciff_toolkit.write").CiffWriter(path) as writer:
        writer.write_header(messages.Header(**{"version": 1, "average_doclength": 1.5, **counts, **header}))
        writer.write_postings_lists(postings_list(*each) for each in lists)
        writer.write_documents(messages.DocRecord(docid=doc, collection_docid=docid) for doc, docid in documents)
    return path
