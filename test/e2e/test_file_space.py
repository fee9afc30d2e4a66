"""The space that files use and have left, in the metrics and in status."""

import os
import sys

import pytest

from daemon import ROOT
from hung_files import HungSpaceQueries
from prometheus import Exporter
from small_file_system import SmallFileSystem
from target import KIB, MIB
from waiting import wait_for_value, wait_until

sys.path.append(str(ROOT / "scripts"))
from weft_rpc import status_tree


def space_of(exporter, mountpoint):
    scrape = exporter.scrape()
    names = "size", "available", "needed"
    return [scrape.total(f"weft_file_system_{name}_bytes", mountpoint=mountpoint) / MIB for name in names]


def test_files_that_each_fit_overcommit_their_file_system_together(make_daemon, make_target, tmp_path):
    small = SmallFileSystem(tmp_path / "small", 16 * MIB)
    exporter = Exporter(make_daemon, launcher=small.launcher)
    target = make_target(exporter.daemon)

    def space():
        return space_of(exporter, small.mountpoint)

    namespace = target.export(small.add_sparse_bdev(target, "first", 10 * MIB))
    small.add_sparse_bdev(target, "reader", 64 * MIB, readonly=True)
    elsewhere = target.add_bdev("aio")
    assert space() == [16, 16, 10]
    status = target.daemon.rpc_py("status").stdout
    assert f"{small.mountpoint}: 16 MiB free of 16 MiB, its files may need 10 MiB more" in status
    assert "WARNING" not in status

    small.add_sparse_bdev(target, "second", 12 * MIB)
    queue = target.attach().io_queue()
    queue.run_all([namespace.write(lba, b"x" * 64 * KIB) for lba in range(0, 4096, 128)])
    wait_for_value(space, [16, 14, 20])
    scrape = exporter.scrape()
    for name, expected in [
        ("size", {"first": 10 * MIB, "second": 12 * MIB, "reader": 64 * MIB}),
        ("allocated", {"first": 2 * MIB}),
        ("needed", {"first": 8 * MIB, "second": 12 * MIB}),
    ]:
        assert scrape.by("bdev", f"weft_file_{name}_bytes", mountpoint=small.mountpoint) == expected
    assert os.path.ismount(scrape.select("weft_file_size_bytes", bdev=elsewhere)[0].labels["mountpoint"])
    status = target.daemon.rpc_py("status").stdout
    assert "takes 2 MiB and may need 8 MiB more" in status and "WARNING: overcommitted by 6 MiB" in status

    queue.run(namespace.deallocate((0, 2048)))
    os.truncate(small.path(target, "disks/second"), 13 * MIB)
    target.rpc("bdev_aio_rescan", name="second")
    wait_for_value(space, [16, 15, 22])
    for name in "first", "second":
        target.rpc("bdev_aio_delete", name=name)
    assert space()[2] == 0
    target.rpc("bdev_aio_delete", name="reader")
    assert not exporter.scrape().select("weft_file_system_size_bytes", mountpoint=small.mountpoint)


@pytest.mark.once
def test_space_that_others_take_is_noticed_among_many_idle_files(make_daemon, make_target, tmp_path):
    """Going through the files in turn would take over a minute to reach the last."""
    small = SmallFileSystem(tmp_path / "small", 16 * MIB)
    exporter = Exporter(make_daemon, launcher=small.launcher)
    target = make_target(exporter.daemon)
    for _ in range(300):
        target.add_bdev("aio", 4096)
    small.add_sparse_bdev(target, "idle", MIB)
    for taken in 1, 2:  # The first may be seen by the look that every new file gets.
        small.path(target, f"other{taken}").write_bytes(bytes(MIB))
        wait_for_value(lambda: space_of(exporter, small.mountpoint), [16, 16 - taken, 1])


@pytest.mark.once
def test_a_file_system_that_tells_no_size_is_not_taken_for_full(make_daemon, make_target, tmp_path):
    boundless = SmallFileSystem(tmp_path / "boundless", 0)
    exporter = Exporter(make_daemon, launcher=boundless.launcher)
    boundless.add_sparse_bdev(make_target(exporter.daemon), "disk", MIB)
    assert not exporter.scrape().select("weft_file_system_available_bytes")
    status = exporter.daemon.rpc_py("status").stdout
    assert f"{boundless.mountpoint}: size unknown" in status and "WARNING" not in status


def test_a_file_system_that_hangs_holds_up_nothing_and_shows(make_daemon, make_target, monkeypatch, capsys):
    queries, made = HungSpaceQueries(), []
    queries.run(lambda: made.append(Exporter(make_daemon)))
    [exporter] = made
    target = make_target(exporter.daemon)
    namespace = target.add_namespace("aio")

    def age():
        return exporter.scrape().total("weft_file_system_age_seconds")

    class Client:
        def call(self, method, params=None):
            return target.rpc(method, **params or {})

    with queries.hanging():
        wait_until(lambda: queries.stuck, "a question about the free space")
        wait_until(lambda: age() > 1, "the figures to age")
        target.attach().io_queue().run_all([namespace.write(0, bytes(512)), target.add_namespace().flush()])
        monkeypatch.setattr(status_tree, "SILENT_NS", 10**9)
        status_tree.show(Client(), None)
        assert "WARNING: it has not answered for" in capsys.readouterr().out
    wait_until(lambda: age() < 1, "fresh figures")
