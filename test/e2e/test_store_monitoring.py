"""How full stores are, in status, top and the metrics."""

import sys

import pytest

from daemon import ROOT
from offline import open_disk
from prometheus import Exporter, promtool
from target import MIB, NQN
from test_lvol_check import Sample
from volumes import Store

sys.path.append(str(ROOT / "scripts"))
from weft_rpc import top
from weft_rpc.display import size

ODD = 'a"\\\x1b[2J'


@pytest.fixture
def exporter(make_daemon):
    return Exporter(make_daemon)


@pytest.fixture
def target(make_target, exporter):
    target = make_target(exporter.daemon)
    store = Store(target, name="pool")
    store.create("thin", 100)
    store.create("thick", 8, thin=False)
    return target


@pytest.fixture
def write(target):
    """Writes a MiB, and returns the status."""
    namespaces = {name: target.export(f"pool/{name}") for name in ("thin", "thick")}
    queue = target.attach().io_queue()
    return lambda name, mib: queue.status(namespaces[name].write(mib * MIB // 512, b"x" * MIB))


def status(target):
    return [line.lstrip("│├└─|`- ") for line in target.daemon.rpc_py("status").stdout.splitlines()]


def store_row(before, after):
    [row] = top.tables(before, after | {"now_ns": before["now_ns"] + 10**9})[3].rows
    return row


def test_every_view_shows_the_same_fill_levels(target, exporter, write):
    assert not any([write("thin", 0), write("thin", 1), write("thick", 0)])
    target.rpc("bdev_lvol_snapshot", lvol_name="pool/thin", snapshot_name=ODD)
    assert not write("thin", 0)
    [store] = target.rpc("bdev_lvol_get_lvstores")
    total = store["total_data_clusters"] * MIB
    free = total - 11 * MIB

    lines = status(target)
    first = lines.index("stores")
    assert lines[first + 1 : first + 5] == [
        f"pool: on aio0, {size(free)} free of {size(total)}, "
        "4 MiB written, 7 MiB reserved, 108 MiB provisioned",
        r'pool/thin: thin, 100 MiB, 1 MiB written, over pool/a"\\x1b[2J',
        "pool/thick: thick, 8 MiB, 1 MiB written",
        r'pool/a"\\x1b[2J: snapshot, 100 MiB, 2 MiB written, unused',
    ]
    assert any(line.startswith("namespace 1: pool/thin, ") for line in lines)
    assert not [line for line in lines if "Logical Volume" in line or line.startswith(("WARNING", "TROUBLE"))]

    traffic = target.rpc("nvmf_get_traffic")
    full = f"{11 * MIB / total:.0%}"
    assert store_row(traffic, traffic) == [full, size(free), "4 MiB", "7 MiB", "108 MiB", "0", "0", "pool"]
    assert f"{NQN}/1 pool/thin\n" in target.daemon.rpc_py("top", "-n", "1", "-d", "0.01").stdout

    scrape = exporter.scrape()
    promtool("check", "metrics", stdin=scrape.text)
    figures = {"size": total, "free": free, "written": 4 * MIB, "reserved": 7 * MIB, "provisioned": 108 * MIB}
    assert {name: scrape.total(f"weft_store_{name}_bytes", store="pool") for name in figures} == figures
    assert scrape.by("kind", "weft_store_volumes") == {"thin": 1, "thick": 1, "read_only": 1}
    written = scrape.by("volume", "weft_volume_written_bytes", store="pool")
    assert written == {"thin": MIB, "thick": MIB, r'a"\x5c\x1b[2J': 2 * MIB}
    assert scrape.total("weft_volume_size_bytes", volume="thick") == 8 * MIB
    assert scrape.select("weft_store_info", bdev="aio0", uuid=store["uuid"])
    [volume] = scrape.select("weft_volume_info", volume="thin")
    assert scrape.select("weft_namespace_info", bdev=volume.labels["bdev"], alias="pool/thin")


def test_a_full_store_shows_the_writes_that_it_refuses(target, exporter, write):
    before = target.rpc("nvmf_get_traffic")
    assert any(write("thin", mib) for mib in range(100))
    refused = target.rpc("bdev_lvol_get_lvstores")[0]["refused_writes"]
    assert refused == exporter.scrape().total("weft_store_refused_writes_total") > 0
    row = store_row(before, target.rpc("nvmf_get_traffic"))
    assert (row[0], row[1], row[5]) == ("100%", "0 B", str(refused))
    nearly_full, refusals = (line for line in status(target) if line.startswith("WARNING"))
    assert "nearly full" in nearly_full and f"has refused {refused} write" in refusals


@pytest.mark.once
def test_a_store_that_thick_volumes_fill_is_no_cause_for_a_warning(target):
    target.rpc("bdev_lvol_delete", name="pool/thin")
    [store] = target.rpc("bdev_lvol_get_lvstores")
    target.rpc("bdev_lvol_create", lvs_name="pool", lvol_name="rest", size_in_mib=store["free_clusters"])
    assert not [line for line in status(target) if line.startswith("WARNING")]


@pytest.mark.once
def test_a_degraded_volume_is_pointed_out(target, exporter):
    image = target.add_bdev("aio", 4 * MIB)
    [uuid] = [bdev["uuid"] for bdev in target.rpc("bdev_get_bdevs", name=image)]
    target.rpc("bdev_lvol_clone_bdev", bdev=image, lvs_name="pool", clone_name="clone")
    assert f"pool/clone: thin, 4 MiB, 0 B written, over {image}, unused" in status(target)
    for bdev in "aio0", image:
        target.rpc("bdev_aio_delete", name=bdev)
    target.rpc("bdev_aio_create", name="aio0", filename=str(target.file_of("aio0")), block_size=512)
    lines = status(target)
    clone = lines.index(f"pool/clone: thin, 4 MiB, 0 B written, over {uuid}")
    assert lines[clone + 1].startswith("TROUBLE: it has no bdev")
    assert exporter.scrape().total("weft_store_degraded_volumes") == 1


@pytest.mark.once
def test_a_damaged_volume_is_pointed_out_and_gives_no_backup(target, exporter, tmp_path):
    sample = Sample(target, tmp_path / "disk")
    sample.damage("map", 0, 1)
    open_disk(target, sample.path)
    lines = status(target)
    [trouble] = [number for number, line in enumerate(lines) if line.startswith("TROUBLE")]
    assert lines[trouble - 1].startswith("store/wide: ") and "its map is lost" in lines[trouble]
    scrape, traffic = exporter.scrape(), target.rpc("nvmf_get_traffic")
    assert scrape.by("store", "weft_store_damaged_volumes") == {"store": 1}
    assert scrape.by("volume", "weft_volume_damaged") == {"wide": 1}
    assert {row[7]: row[6] for row in top.tables(traffic, traffic)[3].rows} == {"pool": "0", "store": "1"}

    target.rpc("bdev_lvol_snapshot", lvol_name="store/wide", snapshot_name="snap")
    assert target.daemon.rpc_py("backup", "store/snap", tmp_path / "backup", check=False).returncode == 1
    assert not list(tmp_path.glob("backup*"))
