"""examples/monitoring, under a real Prometheus."""

import re

import pytest

from daemon import ROOT
from monitoring_examples import (
    ALERTS,
    QUERIES,
    VARIABLES,
    fill_in,
    needs_ceph,
    require_to_exist,
    without_figures,
)
from nvme import Status
from prometheus import Exporter, promtool, scraping
from small_file_system import SmallFileSystem
from target import KIB, MIB, NQN
from test_array_monitoring import slow
from volumes import Store
from waiting import wait_for_value, wait_until

pytestmark = pytest.mark.once


@pytest.fixture
def small(tmp_path):
    return SmallFileSystem(tmp_path / "small", 4 * MIB)


@pytest.fixture
def exporter(make_daemon, small):
    return Exporter(make_daemon, launcher=small.launcher)


@pytest.fixture
def target(make_target, exporter):
    return make_target(exporter.daemon)


def copy_without_end(target):
    """A resync and a move."""
    target.rpc("bdev_raid_create", name="m", raid_level="raid1", base_bdevs=[slow(target), slow(target)])
    target.rpc(
        "nvmf_subsystem_move_ns", nqn=NQN, nsid=target.export(slow(target)).nsid, bdev_name=slow(target)
    )


@pytest.fixture
def work(target):
    """Each call does some of everything that the dashboard shows."""
    namespace = target.export(bdev := target.add_bdev("aio"))
    target.rpc("bdev_set_qos_limit", name=bdev, rw_ios_per_sec=1000, rw_mbytes_per_sec=1)
    target.rpc("nvmf_subsystem_set_host_qos_limit", nqn=NQN, host=target.host.nqn, rw_ios_per_sec=1000)
    Store(target, "malloc").create("disk")
    copy_without_end(target)
    queue = target.attach().io_queue()

    def once():
        queue.run_all([namespace.write(0, bytes(512)), *[namespace.read(0, 64)] * 3])
        assert queue.status(namespace.read(1 << 40, 1)) != Status.SUCCESS
        stranger = target.host.open(target.address)
        assert stranger.connect(target.host.connect_command(f"{NQN}-typo")).status != Status.SUCCESS
        stranger.close()

    return once


def check_the_dashboard(server, work):
    def still_empty():
        work()
        return without_figures(server, [query for query in QUERIES if not needs_ceph(query["expr"])])

    wait_for_value(still_empty, [])
    for variable in VARIABLES:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", fill_in(variable["query"])).groups()
        assert server.api(f"label/{label}/values", **{"match[]": series})


def test_prometheus_answers_the_dashboard_and_warns_before_writes_fail(
    target, exporter, small, work, tmp_path
):
    """In one test, because Prometheus takes five seconds to make its first scrape."""
    thin = target.export(small.add_sparse_bdev(target, "thin", 64 * MIB))
    queue = target.attach().io_queue()
    writes = (thin.write(lba, b"x" * 64 * KIB) for lba in range(0, 1 << 17, 128))

    with scraping(exporter, tmp_path) as server:

        def alerts(state):
            found = [alert for rule in server.rules() for alert in rule["alerts"] if alert["state"] == state]
            return {(each["labels"]["alertname"], each["labels"].get("mountpoint")) for each in found}

        check_the_dashboard(server, work)
        overcommitted = ("WeftSpaceOvercommitted", str(small.mountpoint))
        wait_until(lambda: overcommitted in alerts("pending"), "the rules to see the empty file system")
        assert alerts("firing") == set()

        queue.run_all([next(writes) for _ in range(60)])
        low = ("WeftSpaceLow", str(small.mountpoint))
        wait_for_value(lambda: alerts("firing"), {low})
        queue.run(next(writes))

        assert any(queue.status(write) != Status.SUCCESS for write in writes)
        wait_for_value(lambda: alerts("firing"), {low, ("WeftStorageErrors", None)})
        rules = server.rules()
        assert len(rules) == ALERTS.count("- alert:") and {rule["health"] for rule in rules} == {"ok"}
        summaries = [alert["annotations"]["summary"] for rule in rules for alert in rule["alerts"]]
        assert not [text for text in summaries if "error expanding" in text or "  " in text]


def test_each_alert_fires_for_its_trouble_alone():
    tests = ROOT / "test/e2e/fixtures/alerts_test.yml"
    assert set(re.findall(r'alertname="(\w+)"', tests.read_text())) == set(
        re.findall(r"alert: (\w+)", ALERTS)
    )
    promtool("test", "rules", tests)


def test_the_examples_and_the_manual_name_what_exists(target, exporter, work):
    target.rpc("nvmf_subsystem_set_host_qos_limit", nqn=NQN, host=target.host.nqn, rw_mbytes_per_sec=9)
    work()
    for estimate in "weft_mirror_remaining_seconds", "weft_move_remaining_seconds":
        wait_until(lambda name=estimate: exporter.scrape().select(name), estimate)
    scrape = exporter.scrape()
    _, down, *alerts = ALERTS.split("- alert:")
    assert QUERIES and VARIABLES and alerts and "weft_" not in down
    panels = [query["expr"] + query["legendFormat"] for query in QUERIES]
    for text in panels + [each["query"] for each in VARIABLES] + alerts:
        if not needs_ceph(text):
            require_to_exist(scrape, text)

    documented = re.findall(
        r"^\| `(weft_\w+)` \| (\w+)", (ROOT / "doc/monitoring.md").read_text(), re.MULTILINE
    )
    assert sorted(documented) == sorted(re.findall(r"^# TYPE (\w+) (\w+)", scrape.text, re.MULTILINE))
