"""Mirrors and moves in status and the metrics."""

import re

import pytest

from prometheus import Exporter, promtool
from target import MIB, NQN
from test_store_monitoring import status
from waiting import wait_for_value, wait_until

ODD = 'a"\\'


@pytest.fixture
def exporter(make_daemon):
    return Exporter(make_daemon)


@pytest.fixture
def target(make_target, exporter):
    return make_target(exporter.daemon)


def faulty(target):
    target.rpc("bdev_error_create", base_name=(base := target.add_bdev("aio")))
    return f"EE_{base}"


def slow(target):
    """So large that no copy of it ends."""
    latencies = {f"{kind}_{op}_latency": 20000 for kind in ("avg", "p99") for op in ("read", "write")}
    base = target.add_bdev("null", 1 << 36)
    return target.rpc("bdev_delay_create", base_bdev_name=base, name=f"slow_{base}", **latencies)


def section(target, title):
    lines = status(target)
    return "\n".join(lines[lines.index(title) + 1 :])


def test_a_mirror_shows_what_its_scrub_found_and_which_base_failed(target, exporter):
    def wait_until_idle():
        wait_for_value(lambda: exporter.scrape().select("weft_mirror_progress_ratio"), [])

    target.rpc("bdev_raid_create", name=ODD, raid_level="raid1", base_bdevs=[faulty(target), faulty(target)])
    disk, queue = target.export(ODD), target.attach().io_queue()
    queue.run(disk.write(0, b"x" * MIB))
    wait_until_idle()
    assert section(target, "arrays").startswith(
        f"{ODD}: raid1, 2 of 2 bases in sync\nslot 0: EE_aio0, in sync\nslot 1: EE_aio1, in sync\n"
    )
    assert "degraded" not in section(target, "arrays")

    target.fill("aio1", bytes(1024))
    target.rpc("bdev_raid_start_scrub", name=ODD)
    wait_until_idle()
    target.rpc("bdev_error_inject_error", name="EE_aio1", io_type="write", error_type="failure", num=1000)
    queue.run(disk.write(8, bytes(512)))

    scrape = exporter.scrape()
    promtool("check", "metrics", stdin=scrape.text)
    assert scrape.by("state", "weft_array_state", array=r'a"\x5c', level="raid1") == {"online": 1}
    assert [scrape.total(f"weft_mirror_bases_{which}") for which in ("wanted", "in_sync")] == [2, 1]
    assert scrape.by("finding", "weft_mirror_scrub_blocks") == {"differing": 2}
    assert list(scrape.by("slot", "weft_mirror_put_outs_total")) == ["1"]
    assert scrape.by("bdev", "weft_mirror_slot_info", state="in_sync") == {"EE_aio0": 1}
    text = section(target, "arrays")
    assert re.search(r"1 of 2 bases in sync.*\n.*\nslot 1: EE_aio1, \w+, put out \d+ times?", text), text
    assert "WARNING: it is degraded" in text and "scrub found 2 differing blocks" in text


@pytest.mark.once
def test_a_repaired_read_is_counted(target, exporter):
    target.rpc("bdev_raid_create", name="m", raid_level="raid1", base_bdevs=[faulty(target), faulty(target)])
    disk, queue = target.export("m"), target.attach().io_queue()
    queue.run(disk.write(0, b"x" * 512))
    wait_for_value(lambda: exporter.scrape().select("weft_mirror_progress_ratio"), [])
    target.rpc("bdev_error_inject_error", name="EE_aio0", io_type="read", error_type="failure", num=1)

    def repaired():
        queue.run_all([disk.read(0, 1)] * 8)
        return exporter.scrape().total("weft_mirror_repaired_blocks_total")

    wait_for_value(repaired, 1)
    assert exporter.scrape().by("slot", "weft_mirror_read_errors_total") == {"0": 1}
    assert "repaired 1 block\nslot 0: EE_aio0, in sync, 1 failed read\n" in section(target, "arrays")


@pytest.mark.once
def test_an_array_that_waits_says_for_what(target, exporter):
    bases = [target.add_bdev("malloc"), "missing"]
    target.rpc("bdev_raid_create", name="r", raid_level="raid0", strip_size_kb=64, base_bdevs=bases)
    assert exporter.scrape().by("state", "weft_array_state", array="r", level="raid0") == {"configuring": 1}
    pattern = "r: raid0, configuring\nslot 0: malloc0, present\nslot 1: .*absent\nTROUBLE: .*missing"
    assert re.match(pattern, section(target, "arrays"))


@pytest.mark.once
def test_a_namespace_that_is_smaller_than_its_bdev_says_so(target):
    target.export(target.add_bdev("malloc"), num_blocks=100)
    assert "namespace 1: malloc0, only its first 100 blocks, UUID" in section(target, "subsystems")


def test_a_rebuild_and_a_move_show_their_progress(target, exporter):
    target.rpc(
        "bdev_raid_create", name="m", raid_level="raid1", base_bdevs=[slow(target), "removed_base_bdev_1"]
    )
    target.rpc("bdev_raid_add_base_bdev", raid_bdev="m", base_bdev=slow(target))
    source, destination = slow(target), slow(target)
    target.rpc("nvmf_subsystem_move_ns", nqn=NQN, nsid=target.export(source).nsid, bdev_name=destination)
    for kind, labels in ("mirror", {"kind": "rebuild"}), ("move", {"source": source, "nsid": 1}):
        wait_until(
            lambda kind=kind: exporter.scrape().select(f"weft_{kind}_remaining_seconds"), "an estimate"
        )
        assert 0 < exporter.scrape().total(f"weft_{kind}_progress_ratio", **labels) < 1
    progress = r" at \d+% with [\w ,]*\d:\d\d:\d\d left\n"
    assert re.match(f"m: raid1, 1 of 2 bases in sync, rebuild{progress}", section(target, "arrays"))
    heading = f"namespace 1 of {NQN}: from {source} to {destination}"
    assert re.match(f"{heading}, copying{progress}", section(target, "moves"))

    target.rpc("bdev_delay_delete", name=destination)
    wait_for_value(lambda: exporter.scrape().by("outcome", "weft_moves_ended_total"), {"failed": 1})
    assert not exporter.scrape().select("weft_move_progress_ratio")
    assert re.match(rf"{heading}, failed at \d+%\nWARNING: ", section(target, "moves"))
