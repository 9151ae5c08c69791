"""python -m gpusparse_pyserini.index"""

if __name__ == "__main__":
    from .._cli.runner import run_command

    run_command("index")
