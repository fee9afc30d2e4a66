"""NVMe bdevs over TCP, with weft at both ends: I/O, namespaces, the methods and their refusals."""

import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import nvme
from chain import KEEP_TRYING
from daemon import CPUS
from jsonrpc import RpcError
from nvme import DNR, Io, Status
from target import KIB, MIB, NQN, OTHER_NQN, listen_address
from waiting import wait_for_value
from workload import Workload

ONCS_COMPARE, ONCS_DATASET_MANAGEMENT, ONCS_WRITE_ZEROES = 1, 4, 8


def refusal(call, *args, **params):
    with pytest.raises(RpcError) as raised:
        call(*args, **params)
    return raised.value


@pytest.mark.parametrize("digests", [False, True])
def test_data_reaches_the_back_targets_file(chain, digests):
    assert chain.attach(hdgst=digests, ddgst=digests) == ["Nvme0n1"]
    namespace = chain.front.export("Nvme0n1")
    controller = chain.front.attach()
    Workload(controller.io_queue(), namespace, seed=1, depth=16, region_size=128 * KIB).run(15)
    data = random.Random(2).randbytes(128 * KIB)
    other_reactor = controller.io_queue()
    other_reactor.run(namespace.write(8192, data, nvme.FUA))
    other_reactor.run(namespace.flush())
    assert chain.back.file_of(chain.disk).read_bytes()[4 * MIB :][: len(data)] == data
    assert other_reactor.status(namespace.compare(8192, bytes(512))) & ~DNR == Status.COMPARE_FAILURE


def test_more_io_than_the_queue_holds(chain):
    chain.front.rpc("bdev_nvme_set_options", io_queue_requests=2)
    chain.attach()
    workload = chain.workload()
    workload.run(20)
    workload.verify()


def test_unmap_and_write_zeroes_keep_to_the_controllers_limits(chain):
    chain.back.add_subsystem(OTHER_NQN, chain.back.address, dmrsl=100, wzsl=2)
    chain.back.export(chain.back.add_bdev("malloc"), OTHER_NQN)
    relay = chain.relay()
    chain.attach(relay.address, subnqn=OTHER_NQN)
    queue, namespace = chain.export()
    queue.run(namespace.write(0, b"x" * 128 * KIB))
    queue.run(namespace.write_zeroes(1, 70))
    queue.run(namespace.deallocate((100, 150)))
    expected = b"x" * 512 + bytes(70 * 512) + b"x" * 29 * 512 + bytes(150 * 512) + b"x" * 6 * 512
    assert queue.run(namespace.read(0, 256)).data == expected
    assert (relay.opcodes[Io.WRITE_ZEROES], relay.opcodes[Io.DATASET_MANAGEMENT]) == (3, 2)


def test_a_controller_without_the_optional_commands(chain):
    relay = chain.relay()
    relay.hidden_oncs = ONCS_COMPARE | ONCS_DATASET_MANAGEMENT | ONCS_WRITE_ZEROES
    chain.spare()
    chain.attach(relay.address)
    supported = chain.front.rpc("bdev_get_bdevs")[0]["supported_io_types"]
    assert {op for op in supported if supported[op]} == {"read", "write", "flush", "write_zeroes"}
    queue, namespace = chain.export()
    queue.run_all(namespace.write(lba, b"x" * 128 * KIB) for lba in (0, 256, 512))
    queue.run(namespace.write_zeroes(1, 600))
    content = chain.back.file_of(chain.disk).read_bytes()
    assert content[: 602 * 512] == b"x" * 512 + bytes(600 * 512) + b"x" * 512
    assert set(relay.opcodes) == {Io.WRITE}


def test_an_unmap_is_flushed_for_a_host_that_turned_the_cache_off(chain):
    relay = chain.relay()
    chain.spare()
    chain.attach(relay.address)
    namespace = chain.front.export("Nvme0n1")
    controller = chain.front.attach()
    controller.set_feature(nvme.Feature.WRITE_CACHE, 0)
    controller.io_queue().run(namespace.deallocate((0, 8)))
    assert relay.opcodes == {Io.DATASET_MANAGEMENT: 1, Io.FLUSH: 1}


def test_descriptions(chain):
    chain.spare()
    chain.attach(hostnqn=chain.front.host.nqn, hostaddr="127.0.0.1")
    trid = listen_address(chain.back.address) | {"subnqn": NQN}
    (cntlid,) = chain.back.controller_ids()
    host = {"nqn": chain.front.host.nqn, "addr": "127.0.0.1", "svcid": ""}
    assert chain.front.rpc("get_nvme_controllers", name="Nvme0") == [
        {"name": "Nvme0", "ctrlrs": [{"state": "enabled", "trid": trid, "cntlid": cntlid, "host": host}]}
    ]

    (bdev,), (original,) = chain.front.rpc("bdev_get_bdevs"), chain.back.rpc("bdev_get_bdevs")
    assert bdev["product_name"] == "NVMe disk"
    assert all(bdev[key] == original[key] for key in ("uuid", "block_size", "num_blocks"))
    assert bdev["driver_specific"]["mp_policy"] == "active_passive"
    (path,) = bdev["driver_specific"]["nvme"]
    subsystem = chain.back.rpc("nvmf_get_subsystems", nqn=NQN)[0]
    assert (path["trid"], path["ns_data"]) == (trid, {"id": 1, "can_share": True})
    assert path["ctrlr_data"]["serial_number"] == subsystem["serial_number"]

    queue, namespace = chain.export()
    queue.run_all(namespace.read(0, 1) for _ in range(12))
    health = chain.front.rpc("bdev_nvme_get_controller_health_info", name="Nvme0")
    assert (health["host_read_commands"], health["model_number"]) == (12, subsystem["model_number"])


def test_namespaces_come_grow_and_go(chain):
    chain.attach()
    added = chain.back.add_bdev("null", block_size=4096)
    namespace = chain.back.export(added, nsid=7)
    wait_for_value(chain.sizes, {"Nvme0n1": 8 * MIB, "Nvme0n7": 8 * MIB})
    queue, exported = chain.export("Nvme0n7")
    chain.back.rpc("bdev_null_resize", name=added, new_size=16)
    wait_for_value(chain.sizes, {"Nvme0n1": 8 * MIB, "Nvme0n7": 16 * MIB})
    queue.run(exported.read(4095, 1))
    chain.back.remove_namespace(namespace)
    assert queue.status(exported.read(0, 1)) != Status.SUCCESS
    wait_for_value(chain.sizes, {"Nvme0n1": 8 * MIB})


def test_another_disk_under_the_same_nsid_is_another_bdev(chain):
    relay = chain.relay()
    chain.attach(relay.address, **KEEP_TRYING)
    queue, namespace = chain.export()
    relay.cut()
    chain.back.remove_namespace(chain.back_namespace)
    chain.back.add_namespace()
    write = queue.submit(namespace.write(0, b"x" * 512))
    queue.send()
    relay.mend()
    assert write.wait().status != Status.SUCCESS
    wait_for_value(lambda: [bdev["claimed"] for bdev in chain.front.rpc("bdev_get_bdevs")], [False])
    assert set(relay.opcodes) == {Io.READ}  # the search for a store


def test_attaching_to_our_own_listener(target):
    inner = target.add_namespace()
    names = target.rpc("construct_nvme_bdev", name="Self", subnqn=NQN, **listen_address(target.address))
    target.add_subsystem(OTHER_NQN, target.address)
    outer = target.export(names[0], OTHER_NQN)
    target.attach(OTHER_NQN).io_queue().run(outer.write(3, b"y" * 512))
    assert target.attach().io_queue().run(inner.read(3, 1)).data == b"y" * 512
    target.daemon.stop()


def test_detach_under_io_leaves_nothing_behind(chain):
    controller = chain.front.attach()
    queue = controller.io_queue()
    descriptors = chain.front.descriptors()
    for _ in range(3):
        chain.attach()
        namespace = chain.front.export("Nvme0n1")
        reads = [queue.submit(namespace.read(0, 64)) for _ in range(64)]
        queue.send()
        chain.front.rpc("bdev_nvme_detach_controller", name="Nvme0")
        outcomes = {Status.SUCCESS, Status.INTERNAL_PATH_ERROR, Status.INVALID_NAMESPACE | DNR}
        assert {read.wait().status for read in reads} <= outcomes
        assert (chain.sizes(), chain.paths(), controller.active_namespaces()) == ({}, [], [])
    wait_for_value(chain.front.descriptors, descriptors)
    wait_for_value(chain.back.controller_ids, set())


def test_an_idle_controller_leaves_the_reactors_no_poller(chain):
    def pollers():
        *threads, _ = chain.front.rpc("thread_get_stats")["threads"]
        return sum(each["active_pollers_count"] + each["timed_pollers_count"] for each in threads)

    at_first = pollers()
    chain.attach()
    queue, namespace = chain.export()
    queue.run(namespace.read(0, 1))
    chain.front.host.close()
    wait_for_value(pollers, at_first)


def test_save_load_save(chain, make_daemon):
    second = chain.back.new_address()
    chain.back.add_listener(NQN, second)
    to = f"-t tcp -a 127.0.0.1 -n {NQN} -s"
    printed = chain.front.daemon.rpc_py(
        stdin=f"""
        bdev_nvme_set_options -a reset -t 20000000 -l 9 -o 2
        bdev_nvme_set_options -r 5 --generate-uuids
        bdev_nvme_attach_controller -b A {to} {second[1]} -e -d --policy active_active --min-io 4
        bdev_nvme_attach_controller -b A {to} {chain.back.address[1]} -l 0 -o 0 -i 127.0.0.1
        bdev_nvme_attach_controller -b B {to} {second[1]} -x disable -q {NQN}host --fabrics-timeout 9000000
        """
    ).stdout
    assert printed.split() == ["An1", "An1", "Bn1"]
    saved = json.loads(chain.front.daemon.rpc_py("save_config").stdout)["subsystems"][2]
    options, first, other, _ = (entry["params"] for entry in saved["config"][:4])
    assert (options["action_on_timeout"], options["bdev_retry_count"]) == ("reset", 5)
    assert (first["ctrlr_loss_timeout_sec"], other["ctrlr_loss_timeout_sec"]) == (9, 0)

    path = chain.front.daemon.directory / "config.json"
    path.write_text(json.dumps({"subsystems": [saved]}))
    copy = make_daemon("--json", path)
    assert copy.rpc("framework_get_config", name="bdev") == saved["config"]
    assert [b["uuid"] for b in copy.rpc("bdev_get_bdevs")] == [
        b["uuid"] for b in chain.front.rpc("bdev_get_bdevs")
    ]
    copy.stop()


def test_hotplug_is_saved(make_daemon):
    daemon = make_daemon("--no-pci")
    daemon.rpc("bdev_nvme_set_hotplug", enable=True, period_us=50000)
    entry = {"method": "bdev_nvme_set_hotplug", "params": {"enable": True, "period_us": 50000}}
    assert entry in daemon.rpc("framework_get_config", name="bdev")
    daemon.rpc("bdev_nvme_set_hotplug", enable=False)
    assert entry not in daemon.rpc("framework_get_config", name="bdev")
    daemon.rpc("bdev_nvme_set_hotplug", enable=True)


def test_bad_attaches_name_the_cause_and_leave_nothing(chain):
    chain.front.rpc("bdev_null_create", name="Takenn1", num_blocks=8, block_size=512)
    cases = [
        ({"name": ""}, -22, "name"),
        ({"name": "Taken"}, -17, "Takenn1"),
        ({"trtype": "FC"}, -22, "FC"),
        ({"traddr": "127.0.0"}, -22, "127.0.0"),
        ({"trtype": "PCIe", "traddr": "01:00"}, -22, "01:00"),
        ({"subnqn": ""}, -22, "subnqn"),
        ({"subnqn": nvme.DISCOVERY_NQN}, -22, "subnqn"),
        ({"subnqn": OTHER_NQN}, None, OTHER_NQN),
        ({"trsvcid": str(chain.back.daemon.free_port())}, -111, "refused"),
        ({"reconnect_delay_sec": 1}, -22, "ctrlr_loss_timeout_sec"),
        ({"ctrlr_loss_timeout_sec": 5}, -22, "reconnect_delay_sec"),
        ({"ctrlr_loss_timeout_sec": 1, "reconnect_delay_sec": 2}, -22, "more than"),
        ({"multipath": "failover", "multipath_opts": {"policy": "active_active"}}, -22, "one path"),
        ({"psk": "key0"}, -126, "psk is not the name of a key"),
        ({"dhchap_key": "key0"}, -126, "dhchap_key is not the name of a key"),
        ({"prchk_guard": True}, -32602, "DIF"),
    ]
    for params, code, cause in cases:
        error = refusal(chain.attach, **params)
        assert code in (None, error.code) and cause in error.data, error
        assert (list(chain.sizes()), chain.paths()) == (["Takenn1"], [])


@pytest.mark.skipif(len(CPUS) < 2, reason="this needs two reactors, and so two CPUs")
def test_too_few_queues_for_the_reactors(make_target, target):
    stingy = make_target(max_io_qpairs_per_ctrlr=1)
    params = {"name": "Nvme0", "subnqn": NQN} | listen_address(stingy.address)
    assert "2 reactors" in refusal(target.rpc, "bdev_nvme_attach_controller", **params).data


def test_refusals_of_the_other_methods(chain):
    rpc = chain.front.rpc
    error = refusal(rpc, "bdev_nvme_get_controllers", name="X")
    assert (error.code, error.message) == (-22, "Controller X does not exist")
    error = refusal(rpc, "bdev_nvme_get_controller_health_info", name="X")
    assert (error.code, error.message) == (-32603, "Device not found")
    assert refusal(rpc, "bdev_nvme_detach_controller", name="X").code == -19
    assert refusal(rpc, "bdev_nvme_reset_controller", name="X").code == -19
    assert refusal(rpc, "bdev_nvme_set_options", bdev_retry_count=-2).code == -22
    chain.attach()
    assert refusal(rpc, "bdev_nvme_set_options").code == -1
    assert refusal(rpc, "bdev_nvme_reset_controller", name="Nvme0", cntlid=999).code == -19
    assert refusal(rpc, "bdev_nvme_detach_controller", name="Nvme0", trsvcid="1").code == -6
    assert "bdev_nvme_detach_controller" in refusal(rpc, "bdev_malloc_delete", name="Nvme0n1").data


@pytest.mark.parametrize("flags", [["-u"], ["-B", "ffff:ff:1f.7"], ["-A", "ffff:ff:1f.6"]])
def test_the_command_line_keeps_drives_out_of_reach(make_daemon, flags):
    params = {"name": "Nvme0", "trtype": "PCIe", "traddr": "ffff:ff:1f.7"}
    assert refusal(make_daemon(*flags).rpc, "bdev_nvme_attach_controller", **params).code == -1


def test_a_silent_address_holds_up_nothing_else(chain):
    daemon = chain.front.daemon
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(1) as executor:
        params = {"name": "Silent", "subnqn": NQN} | listen_address(silent.getsockname())
        attach = "bdev_nvme_attach_controller"
        assert refusal(daemon.rpc, attach, fabrics_connect_timeout_us=50000, **params).code == -110
        silent.accept()[0].close()

        stuck = executor.submit(daemon.rpc, attach, fabrics_connect_timeout_us=10**9, **params)
        with silent.accept()[0]:
            chain.attach()
            chain.workload().run(2)
            assert not stuck.done()
            daemon.stop()
        assert stuck.exception()


def test_what_control_programs_send_is_taken(chain):
    longhorn = {"ctrlr_loss_timeout_sec": 30, "reconnect_delay_sec": 2, "fast_io_fail_timeout_sec": 15}
    simplyblock = {"bdev_retry_count": 2, "transport_retry_count": 1, "pci_timeout_us": 2000000}
    chain.front.rpc("bdev_nvme_set_options", transport_ack_timeout=10, **longhorn | simplyblock)
    unset = dict.fromkeys(("adrfam", "hostaddr", "hostsvcid"), "")
    assert chain.attach(trtype="tcp", hostnqn="", max_bdevs=1024, num_io_queues=65536, **unset) == ["Nvme0n1"]
    chain.front.rpc("bdev_nvme_detach_controller", name="Nvme0", trtype="TCP", subnqn="", **unset)
    assert chain.paths() == []
