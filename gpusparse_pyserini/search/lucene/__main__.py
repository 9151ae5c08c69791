"""python -m gpusparse_pyserini.search.lucene"""

if __name__ == "__main__":
    from ..._cli.runner import run_command

    run_command("search")
