"""The keep-alive timer."""

import time
from collections.abc import Callable

import pytest

import nvme
from nvme import Feature
from target import MakeTarget, Target
from waiting import PATIENT_SECONDS, wait_for_value

PATIENT_KATO_MS = PATIENT_SECONDS * 1000


@pytest.fixture
def target(make_target: MakeTarget) -> Target:
    return make_target(kas=1, min_kato=100)


def test_the_timeout_is_rounded_up_and_has_a_floor(make_target: MakeTarget) -> None:
    target = make_target(kas=10, min_kato=20_000)
    assert target.attach().identify().kas == 10
    for asked, granted in [(0, 0), (1, 20_000), (21_000, 21_000), (21_001, 22_000)]:
        assert target.attach(kato_ms=asked).get_feature(Feature.KEEP_ALIVE_TIMER) == granted
    assert target.attach(kato_ms=0xFFFFFFFF).get_feature(Feature.KEEP_ALIVE_TIMER) > 0xFFFF0000


def test_discovery_controllers_always_have_a_timeout(target: Target) -> None:
    assert target.attach_discovery(kato_ms=0).get_feature(Feature.KEEP_ALIVE_TIMER) == 120_000
    target.attach_discovery(kato_ms=100, enable=False).admin.wait_closed()


def test_a_silent_host_loses_all_its_queues_but_not_early(target: Target) -> None:
    namespace = target.add_namespace()
    without_timer = target.attach(kato_ms=0)
    controller = target.attach(kato_ms=PATIENT_KATO_MS)
    queue = controller.io_queue()
    queue.submit(namespace.write(0, bytes(512)), withhold=True).wait_for_r2t()
    last_heard = time.monotonic()
    controller.admin.run(nvme.keep_alive())

    controller.admin.wait_closed()
    assert time.monotonic() - last_heard >= 0.95 * PATIENT_KATO_MS / 1000
    queue.wait_closed()
    wait_for_value(target.controller_ids, {without_timer.cntlid})
    assert target.host.nqn in target.daemon.wait_for_log("(?i:keep.alive)")


def test_traffic_on_any_queue_restarts_the_timer(target: Target) -> None:
    namespace = target.add_namespace()
    pinging, identifying, reading = (target.attach(kato_ms=PATIENT_KATO_MS) for _ in range(3))
    assert reading.identify().ctratt & 1 << 6
    queue = reading.io_queue()
    traffic: list[Callable[[], object]] = [
        lambda: pinging.admin.run(nvme.keep_alive()),
        identifying.identify,
        lambda: queue.run(namespace.read(0, 1)),
    ]
    end = time.monotonic() + 2.2 * PATIENT_KATO_MS / 1000
    while time.monotonic() < end:
        for send in traffic:
            send()
        time.sleep(0.05)
    assert len(target.controller_ids()) == 3


def test_set_features_starts_and_stops_the_timer(target: Target) -> None:
    stopped, started = target.attach(kato_ms=PATIENT_KATO_MS), target.attach(kato_ms=0)
    stopped.set_feature(Feature.KEEP_ALIVE_TIMER, 0)
    started.set_feature(Feature.KEEP_ALIVE_TIMER, PATIENT_KATO_MS + 200)
    started.admin.wait_closed()
    assert stopped.get_feature(Feature.KEEP_ALIVE_TIMER) == 0
