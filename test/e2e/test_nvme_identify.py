"""nvme_identify against the target."""

from pathlib import Path

import pytest

from target import MIB, NQN, OTHER_NQN, Target
from tools import run, trid


def identify(*args: str) -> dict[str, dict[str, str]]:
    """The fields under each heading."""
    sections = {}
    for section in run("bin/nvme_identify", *args).stdout.split("\n\n"):
        heading, _, *lines = section.splitlines()
        sections[heading] = {label: value.strip() for label, value in (line.split(":", 1) for line in lines)}
    return sections


def test_shows_the_controller_and_each_namespace(target: Target) -> None:
    target.add_subsystem(OTHER_NQN, target.address, serial_number="S123", model_number="A model")
    bdevs = [target.add_bdev("malloc", 2 * MIB, 512), target.add_bdev("null", 1 << 45, 4096)]
    for bdev in bdevs:
        target.export(bdev, OTHER_NQN)
    shown = identify("-r", trid(target.address, OTHER_NQN))
    assert list(shown) == ["Controller", "Namespace 1", "Namespace 2", "Health"]
    controller = shown["Controller"]
    assert (controller["Serial Number"], controller["Model Number"]) == ("S123", "A model")
    assert controller["Subsystem NQN"] == OTHER_NQN
    assert "write zeroes" in controller["Optional I/O Commands"]
    for nsid, bdev in enumerate(bdevs, 1):
        expected, namespace = target.rpc("bdev_get_bdevs", name=bdev)[0], shown[f"Namespace {nsid}"]
        assert int(namespace["Size (in LBAs)"].split()[0]) == expected["num_blocks"]
        assert int(namespace["Block Size"]) == expected["block_size"]
        assert namespace["UUID"] == expected["uuid"]


def test_ns_picks_one_namespace(target: Target) -> None:
    target.add_namespace()
    target.add_namespace()
    assert list(identify("-r", trid(target.address, nsid=2))) == ["Controller", "Namespace 2", "Health"]
    assert "namespace 3" in run("bin/nvme_identify", "-r", trid(target.address, nsid=3), status=1).stderr


def test_health_counts_what_was_written(target: Target) -> None:
    target.add_namespace()
    run("bin/nvme_perf", "-q4", "-o4096", "-wwrite", "-d123", "-r", trid(target.address))
    health = identify("-r", trid(target.address))["Health"]
    assert (health["Host Write Commands"], health["Host Read Commands"]) == ("123", "0")


def test_lists_a_discovery_service(target: Target) -> None:
    other = target.new_address()
    target.add_subsystem(OTHER_NQN, other)
    shown = identify("-r", trid(target.address, None))
    assert "Discovery Controller" in shown
    assert {
        (
            entry["NVM Subsystem Qualified Name"],
            entry["Transport Address"],
            entry["Transport Service Identifier"],
        )
        for entry in shown.values()
        if entry.get("Subsystem Type") == "2 (NVM subsystem)"
    } == {(NQN, "127.0.0.1", str(target.address[1])), (OTHER_NQN, "127.0.0.1", str(other[1]))}


def test_escapes_a_devices_text(kept_target: Target, state: Path) -> None:
    """Only an edited state can give a subsystem such a name."""
    target = kept_target
    target.add_subsystem("nqn.2025-01.test.weft:right-to-left", target.address)
    target.daemon.stop()
    saved = state / "state.json"
    saved.write_text(saved.read_text().replace("right-to", r"right\u202eto"))
    target.restart()
    shown = run("bin/nvme_identify", "-r", trid(target.address, None)).stdout
    assert r"right\xe2\x80\xaeto-left" in shown


def test_one_failure_does_not_hide_the_other_controllers(target: Target) -> None:
    nobody = target.new_address()
    result = run("bin/nvme_identify", "-r", trid(nobody), "-r", trid(target.address), status=1)
    assert str(nobody[1]) in result.stderr
    assert NQN in result.stdout


@pytest.mark.parametrize(
    ("args", "complaint"),
    [(["-r", "trtype:TCP", "traddr:127.0.0.1"], "quotes"), (["-r", "trtype:pigeon traddr:1"], "pigeon")],
)
def test_bad_command_line(args: list[str], complaint: str) -> None:
    assert complaint in run("bin/nvme_identify", *args, status=2).stderr
