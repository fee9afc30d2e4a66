"""Fixtures for the tests of Ceph bdevs, with one cluster for each worker: see `make test-ceph`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("ceph_cluster", "daemon", "gateway", "host", "queue_pair", "reservations")

from ceph_cluster import Cluster, running_cluster  # noqa: E402
from daemon import Daemon  # noqa: E402
from gateway import Gateway  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def cluster() -> Iterator[Cluster]:
    """For every test, as it also makes sure that nothing but loopback can be reached."""
    with running_cluster() as started:
        yield started


@pytest.fixture
def make_daemon(cluster: Cluster) -> Iterator[Callable[..., Daemon]]:
    def check_log(daemon: Daemon) -> None:
        assert [name for name, key in cluster.keys.items() if key in daemon.log] == []

    with ExitStack() as cleanup:

        def make(*args: str, launcher: Sequence[str] = ()) -> Daemon:
            daemon = Daemon(*args)
            daemon.launcher = [*launcher]
            cleanup.callback(daemon.finish)
            cleanup.callback(check_log, daemon)
            daemon.start()
            return daemon

        yield make


@pytest.fixture
def daemon(make_daemon: Callable[[], Daemon]) -> Daemon:
    return make_daemon()


@pytest.fixture
def make_gateway(make_daemon: Callable[..., Daemon], cluster: Cluster) -> Iterator[Callable[..., Gateway]]:
    numbers = itertools.count()
    with ExitStack() as cleanup:

        def make(*args: str, launcher: Sequence[str] = ()) -> Gateway:
            gateway = Gateway(make_daemon(*args, launcher=launcher), cluster, next(numbers))
            cleanup.callback(gateway.finish)
            return gateway

        yield make


@pytest.fixture
def gateway(make_gateway: Callable[[], Gateway]) -> Gateway:
    return make_gateway()


@pytest.fixture
def gateways(make_gateway: Callable[[], Gateway]) -> list[Gateway]:
    return [make_gateway(), make_gateway()]
