"""Fixtures for the end-to-end tests. WEFT_TGT names the binary; the default is build/bin/nvmf_tgt."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import pytest

pytest.register_assert_rewrite("connection", "daemon", "host", "jsonrpc", "pdu", "queue_pair", "structures")
pytest.register_assert_rewrite(
    "ana", "chap", "churn", "declared", "moves", "reservations", "scenario", "volumes"
)

from chain import Chain  # noqa: E402
from daemon import Daemon  # noqa: E402
from declared import Site  # noqa: E402
from target import Target  # noqa: E402

Report = TypeVar("Report", pytest.TestReport, pytest.CollectReport)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    return fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    return fail_skips_in_ci((yield))


def fail_skips_in_ci(report: Report) -> Report:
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


@pytest.fixture
def make_target(make_daemon: Callable[..., Daemon], tmp_path: Path) -> Iterator[Callable[..., Target]]:
    """Takes options for nvmf_create_transport, and a daemon if a plain one will not do."""
    with ExitStack() as cleanup:

        def make(daemon: Daemon | None = None, **transport: Any) -> Target:
            target = Target(daemon or make_daemon(), tmp_path, **transport)
            cleanup.callback(target.finish)
            return target

        yield make


@pytest.fixture
def target(make_target: Callable[..., Target]) -> Target:
    return make_target()


@pytest.fixture
def chain(make_target: Callable[..., Target]) -> Iterator[Chain]:
    chain = Chain(make_target(), make_target())
    yield chain
    chain.finish()


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def kept_target(make_target, make_daemon, state):
    """One whose configuration is kept in `state`."""
    return make_target(make_daemon("--state-dir", state))


@pytest.fixture
def make_site(make_daemon, tmp_path):
    """Takes the daemon's flags besides -c. It is not started yet."""
    with ExitStack() as cleanup:

        def make(*flags):
            site = Site(make_daemon(start=False), tmp_path, *flags)
            cleanup.callback(site.finish)
            return site

        yield make
