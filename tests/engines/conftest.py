import pytest


@pytest.fixture
def attempts(monkeypatch):
    """The sizes of each attempt that the GPU engine makes."""
    from gpusparse_pyserini._engines.gpu.search.launcher import Launcher

    seen, start = [], Launcher.start
    monkeypatch.setattr(Launcher, "start", lambda *arguments: seen.append(arguments[-1]) or start(*arguments))
    return seen
