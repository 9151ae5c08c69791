"""Pyserini's `eval.trec_eval`, as a function and as python -m gpusparse_pyserini.eval.trec_eval."""

from collections.abc import Sequence

__all__ = ["trec_eval"]


def trec_eval(
    args: Sequence[str], query_id: str | None = None, return_per_query_results: bool = False
) -> float | dict[str, float]:
    """Score a run, print trec_eval's lines, and return the last measure's value as it was printed.

    Args:
        args: A command line, as in `sys.argv`: a name that is ignored, trec_eval's flags, the qrels and the run.
        query_id: Return this query's value, and not that of all queries. It needs `-q`.
        return_per_query_results: Return a dict with each qid's value, and that of `all`. It needs `-q`.
    """
    from .._cli.trec_eval import last_values  # here, so that the command handles Ctrl-C before any slow import

    values = last_values(args, needs_queries=bool(query_id or return_per_query_results))
    return values if return_per_query_results else values[query_id or "all"]


if __name__ == "__main__":
    from .._cli.runner import run_command

    run_command("trec_eval")
