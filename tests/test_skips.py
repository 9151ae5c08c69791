"""CI fails a test that skips for any reason but a missing GPU or missing data."""

import pytest

from support.commands import ROOT, run_python
from support.skips import NO_GPU


@pytest.mark.parametrize(
    ("code", "passes"),
    [
        (f"def test(): pytest.skip({NO_GPU!r})", True),
        ("def test(): pytest.skip('needs a library')", False),
        ("pytest.importorskip('not_installed')", False),
    ],
)
def test_which_skips_pass(tmp_path, code, passes):
    (tmp_path / "test_one.py").write_text(f"import pytest\n{code}\n")
    (tmp_path / "test_two.py").write_text("def test(): pass\n")
    environment = {"PYTHONPATH": str(ROOT / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    done = run_python("-m", "pytest", "-p", "support.skips", "--strict-skips", cwd=tmp_path, env=environment)
    assert (done.returncode == 0, "may not skip in CI" not in done.stdout) == (passes, passes)
