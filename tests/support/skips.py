"""A pytest plugin. With --strict-skips, as in CI, a test may skip only for want of a GPU or of the public data."""

import pytest

NO_GPU = "needs a CUDA GPU"
NO_DATA = "needs the public test data; set GPUSPARSE_TEST_DATA"


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail a test that skips, unless for a GPU or data")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _judged((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _judged((yield), collector.config)


def _judged(report, config):
    if report.skipped and config.getoption("--strict-skips"):
        reason = report.longrepr[-1]
        if not reason.endswith((NO_GPU, NO_DATA)):
            report.outcome, report.longrepr = "failed", f"This may not skip in CI. {reason}"
    return report
