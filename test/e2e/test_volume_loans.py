"""A volume on a RAM disk answers reads straight from memory that it may have to give back."""

from target import KIB, MIB
from volumes import Store, attach


def test_a_host_that_is_slow_to_read_neither_holds_space_nor_sees_its_next_owner(make_daemon, make_target):
    daemon = make_daemon("--wait-for-rpc")
    # What the kernel has been given cannot be taken back, so such a host would be dropped instead.
    for kind in ("posix", "uring"):
        daemon.rpc("sock_impl_set_options", impl_name=kind, enable_zerocopy_send_server=False)
    daemon.rpc("framework_start_init")
    target = make_target(daemon)
    store = Store(target, kind="malloc")
    size = store.described()["free_clusters"]
    store.create("first", size)
    store.create("second", size)
    first, second = attach(target, store["first"]), attach(target, store["second"])
    first.write(0, b"\x11" * size * MIB)
    slow = first.controller.io_queue()
    blocks = 128 * KIB // first.namespace.block_size
    reads = [slow.submit(first.namespace.read(i * blocks, blocks)) for i in range(100)]
    reads[0].wait()
    first.deallocate(0, size * MIB)
    second.write(0, b"\x22" * size * MIB)
    assert {byte for read in reads for byte in set(read.wait().data)} <= {0x11, 0}
