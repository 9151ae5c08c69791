"""What the search command reads in a topics file."""

from gpusparse_pyserini._eval.inputs import open_topics


def topics_of(source, topics_format="default"):
    """{qid: query} in the order of the run."""
    topic_set = open_topics(str(source), topics_format)
    queries = dict(topic_set.topics)
    return {qid: queries[qid] for qid in topic_set.order(queries)}
