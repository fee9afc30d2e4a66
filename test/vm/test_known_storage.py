"""What a saved state makes of real devices and file systems, and Linux of a RAM disk that is new."""

import fcntl
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from guest import MIB, RamDisk, attribute, load_module, make_ext4, mounted, read_direct, run
from guest_target import Target
from waiting import wait_for_value, wait_until


@pytest.fixture
def target(tmp_path):
    with Target("--state-dir", tmp_path / "state") as started:
        yield started


@contextmanager
def loop_device(number, path):
    load_module("loop")
    device = Path(f"/dev/loop{number}")
    run("losetup", "--partscan", device, path)
    try:
        yield device
    finally:
        run("losetup", "--detach", device)


def test_a_device_stays_claimed_through_an_upgrade(target, disk_file):
    with loop_device(0, disk_file) as device:
        name = target.add_aio(1, device)
        target.daemon.upgrade()
        with pytest.raises(OSError, match="busy"):
            os.open(device, os.O_RDONLY | os.O_EXCL)
        with disk_file.open("r+b") as below, pytest.raises(BlockingIOError):
            fcntl.lockf(below, fcntl.LOCK_EX | fcntl.LOCK_NB)
        target.daemon.rpc("bdev_aio_delete", name=name)
        os.close(os.open(device, os.O_RDONLY | os.O_EXCL))


def strangers(target):
    """Starts the target, and stops it again."""

    def reasons():
        return {each["object"]: each["reason"] for each in target.daemon.rpc("framework_get_waiting")}

    target.daemon.start()
    wait_until(lambda: all("bdev_accept_storage" in each for each in reasons().values()), "every verdict")
    found = {name.removeprefix("bdev ") for name in reasons()}
    target.daemon.stop()
    return found


def point(directory, **devices):
    for name, device in devices.items():
        (directory / name).unlink(missing_ok=True)
        (directory / name).symlink_to(device)


def test_devices_are_known_by_what_they_are_and_not_by_their_numbers(target, tmp_path, disk_directory):
    files = [disk_directory / name for name in ("a.img", "b.img", "parted.img")]
    run("truncate", "-s", "4M", *files)

    @contextmanager
    def plugged(order):
        with ExitStack() as stack:
            *whole, parted = (
                stack.enter_context(loop_device(*each)) for each in zip(order, files, strict=True)
            )
            for number in 1, 2:
                run("addpart", parted, number, number * 2048, 2048)
            yield {"a": whole[0], "b": whole[1], "p": Path(f"{parted}p1"), "q": Path(f"{parted}p2")}

    with RamDisk("first", 4) as first, RamDisk("second", 4) as second:
        nameless = {"x": first.path, "y": second.path}
        with plugged([1, 2, 3]) as devices:
            point(tmp_path, **devices, **nameless)
            for name in devices | nameless:
                target.daemon.rpc("bdev_aio_create", name=name, filename=str(tmp_path / name))
            target.daemon.stop()
        with plugged([3, 1, 2]) as devices:
            point(tmp_path, **devices)
            assert strangers(target) == set()
            point(tmp_path, **dict(zip("baqpyx", (devices | nameless).values(), strict=True)))
            assert strangers(target) == set("abpqxy")
    for path in files:
        path.unlink()


def test_a_file_system_that_is_mounted_again_from_another_device_is_the_same(target, tmp_path, disk_file):
    numbers = set()
    make_ext4(disk_file)
    for number in 1, 2:
        with loop_device(number, disk_file) as device, mounted(device, "ext4") as directory:
            numbers.add(directory.stat().st_dev)
            point(tmp_path, mount=directory)
            if number == 1:
                (directory / "disk").write_bytes(bytes(MIB))
                target.daemon.rpc("bdev_aio_create", name="disk", filename=str(tmp_path / "mount/disk"))
                target.daemon.stop()
            else:
                assert strangers(target) == set()
    assert len(numbers) == 2
    assert list(json.loads((tmp_path / "state/state.json").read_text())["storage"]) == ["disk"]


@pytest.mark.reconnects
@pytest.mark.fails_commands
@pytest.mark.replaces_disks
def test_linux_drops_a_mounted_ram_disk_that_a_restart_has_emptied(target):
    def uuid_of(device):
        return attribute(Path("/sys/block") / device.name / "uuid")

    target.add_malloc(1, 16)
    with target.connect() as controller:
        old = controller.namespace(1)
        make_ext4(old)
        old_uuid = uuid_of(old)
        with mounted(old, "ext4") as directory:
            (directory / "file").write_bytes(b"x" * 4096)
            os.sync()
            target.daemon.kill()
            controller.wait_for_state("connecting")
            with ThreadPoolExecutor() as threads:
                held = threads.submit(read_direct, directory / "file", 0, 4096)
                target.daemon.start()
                with pytest.raises(OSError):
                    held.result()
            wait_for_value(old.exists, False)
        new = controller.namespace(1)
        assert uuid_of(new) != old_uuid
        assert read_direct(new, 0, MIB) == bytes(MIB)
