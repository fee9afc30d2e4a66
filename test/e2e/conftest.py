"""Fixtures for the end-to-end tests. WEFT_TGT names the binary; the default is build/bin/nvmf_tgt."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

pytest.register_assert_rewrite("daemon", "jsonrpc")

from daemon import Daemon  # noqa: E402


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    return fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    return fail_skips_in_ci((yield))


def fail_skips_in_ci(report: Any) -> Any:
    """CI has everything that the tests need, so a skip there means that coverage was lost unnoticed."""
    if report.skipped and os.environ.get("CI") == "true":
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped when CI=true ({reason})"
    return report


@pytest.fixture
def make_daemon() -> Iterator[Callable[..., Daemon]]:
    """Takes the arguments of Daemon, and start=False. Each daemon is checked and stopped after the test."""
    with ExitStack() as cleanup:

        def make(*args: str | Path, start: bool = True, **options: Any) -> Daemon:
            daemon = Daemon(*args, **options)
            cleanup.callback(daemon.finish)
            if start:
                daemon.start()
            return daemon

        yield make


@pytest.fixture
def daemon(make_daemon: Callable[..., Daemon]) -> Daemon:
    """A running daemon with nothing configured."""
    return make_daemon()
