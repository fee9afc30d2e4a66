"""A core dump gives a backtrace, and has none of the hosts' data."""

import os
import re

import pytest

from core_dump import dump, gdb
from daemon import BINARY
from keys import add_key, tls_key
from target import KIB, NQN
from test_bdev_modules import EXAMPLE, build
from waiting import wait_until

pytestmark = pytest.mark.once

MARKER = os.urandom(16)


def marked(size):
    return MARKER * (size // len(MARKER))


def check_dump(daemon, directory):
    path = dump(daemon.pid, directory)
    try:
        core = path.read_bytes()
        backtraces = gdb(BINARY, path, "-ex", "thread apply all backtrace")
        headers = gdb(BINARY, path, "-ex", "maintenance info sections")
    finally:
        path.unlink()
    # The notes have the registers, in which a copy leaves its last bytes.
    [(start, end, offset)] = re.findall(r"(0x\w+)->(0x\w+) at (0x\w+): note0", headers)
    notes = slice(int(offset, 0), int(offset, 0) + int(end, 0) - int(start, 0))
    assert NQN.encode() in core  # so the heap is there
    assert core.count(MARKER) - core[notes].count(MARKER) == 0
    assert re.search(r"^#\d+ .* main \(", backtraces, re.MULTILINE), backtraces
    assert "weft_reactor_" in backtraces


def use_every_command(queue, namespace):
    size = namespace.block_size
    for length in (4 * KIB, 128 * KIB):  # in the capsule, and by R2T
        queue.run(namespace.write(0, marked(length)))
        assert queue.run(namespace.read(0, length // size)).data == marked(length)
        queue.run(namespace.compare(0, marked(length)))
    queue.run(namespace.copy(0, 1024, 8))
    queue.run_all(namespace.compare_and_write(0, marked(size), marked(size)))


@pytest.mark.parametrize("impl", ["posix", "uring"])
def test_data_that_has_passed_through(make_daemon, make_target, tmp_path, impl):
    daemon = make_daemon("--wait-for-rpc", "--bdev-module", build(EXAMPLE, tmp_path))
    daemon.rpc("sock_set_default_impl", impl_name=impl)
    daemon.rpc("framework_start_init")
    target = make_target(daemon)
    bdevs = [target.add_bdev(kind) for kind in ("malloc", "aio", "uring")]
    (tmp_path / "chunks").mkdir()
    target.rpc("bdev_chunks_create", name="module", directory=str(tmp_path / "chunks"), size_mib=64)
    namespaces = [target.export(bdev) for bdev in [*bdevs, "module"]]
    queue = target.attach().io_queue()
    for namespace in namespaces:
        use_every_command(queue, namespace)
    check_dump(daemon, tmp_path)


def test_data_that_waits_at_a_rate_limit(target, tmp_path):
    bdev = target.add_bdev("malloc")
    target.rpc("bdev_set_qos_limit", name=bdev, w_mbytes_per_sec=1)
    namespace, queue = target.export(bdev), target.attach().io_queue()
    for _ in range(32):  # seconds' worth
        queue.submit(namespace.write(0, marked(128 * KIB)))
        queue.submit(namespace.write(0, marked(4 * KIB)))
    queue.send()
    wait_until(lambda: target.gauges()["requests_in_use"] > 8, "writes to wait")
    check_dump(target.daemon, tmp_path)


def test_an_unfinished_capsule(target, tmp_path):
    namespace, queue = target.add_namespace(), target.attach().io_queue()
    first, second = (queue.prepare(namespace.write(0, marked(4 * KIB))) for _ in range(2))
    queue.send(first.capsule() + second.capsule()[:-100])
    first.wait()
    check_dump(target.daemon, tmp_path)


def test_data_on_its_way_to_another_target(chain, tmp_path):
    chain.attach()
    use_every_command(*chain.export())
    check_dump(chain.front.daemon, tmp_path)


def test_data_that_has_passed_through_tls(chain, tmp_path):
    back, address, psk = chain.back, chain.back.new_address(), tls_key(1)
    back.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
    back.rpc("nvmf_subsystem_add_host", nqn=NQN, host=back.host.nqn, psk=add_key(back, "psk", psk))
    back.add_listener(NQN, address, secure_channel=True)
    chain.attach(address, hostnqn=back.host.nqn, psk=add_key(chain.front, "psk", psk))
    use_every_command(*chain.export())
    for target in (back, chain.front):
        check_dump(target.daemon, tmp_path)
