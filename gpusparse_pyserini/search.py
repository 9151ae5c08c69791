"""python -m gpusparse_pyserini.search"""

if __name__ == "__main__":
    from ._commands.runner import run_command
    from ._commands.search import main

    run_command(main)
