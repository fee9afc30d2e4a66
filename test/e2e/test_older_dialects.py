"""Scripts written for the SPDK releases since 2018."""

import pytest

from host import Host
from jsonrpc import RpcError
from target import NQN, listen_address

OLD_NAMES = """
    nvmf_subsystem_create delete_nvmf_subsystem get_nvmf_subsystems get_nvmf_transports set_nvmf_target_config
    set_nvmf_target_max_subsystems construct_malloc_bdev construct_null_bdev construct_aio_bdev
    construct_raid_bdev delete_malloc_bdev delete_null_bdev delete_aio_bdev destroy_raid_bdev
    construct_split_vbdev construct_nvme_bdev delete_nvme_controller get_nvme_controllers
    set_bdev_nvme_options set_bdev_nvme_hotplug get_bdevs get_bdevs_iostat set_bdev_options
    set_bdev_qos_limit start_subsystem_init wait_subsystem_init get_subsystems get_subsystem_config
    get_rpc_methods get_spdk_version kill_instance
"""


@pytest.fixture
def host():
    yield (host := Host("host"))
    host.close()


@pytest.mark.once
def test_old_names_are_listed_only_on_request(daemon):
    old = set(OLD_NAMES.split())
    assert old - set(daemon.rpc("get_rpc_methods", include_aliases=True)) == set()
    assert old & set(daemon.rpc("get_rpc_methods")) == set()


def test_a_script_of_2019_runs_from_standard_input(make_daemon, host):
    daemon = make_daemon("--wait-for-rpc")
    port = daemon.free_port()
    daemon.rpc_py(
        stdin=f"""
        set_nvmf_target_config -r 10000 -s roundrobin
        set_nvmf_target_max_subsystems -x 4
        set_bdev_options -p 65536 --small-buf-pool-size 8191
        set_bdev_nvme_options -n 4
        sock_impl_set_options -i posix --enable-zerocopy_send
        start_subsystem_init
        nvmf_create_transport -t TCP -p 5 -u 8192 -n 8192 -b 32
        construct_malloc_bdev -b Malloc0 4 512
        bdev_null_create Nvme0n1 10240 4096
        nvmf_subsystem_create {NQN} -s SPDK001 -a -m 8
        nvmf_subsystem_add_ns {NQN} Nvme0n1
        nvmf_subsystem_add_listener {NQN} -t tcp -f ipv4 -s {port} -a 127.0.0.1
        get_bdevs_iostat -b Malloc0
        delete_malloc_bdev Malloc0
        """
    )
    controller = host.attach(("127.0.0.1", port), NQN)
    assert (controller.identify().sn, controller.identify().nn) == ("SPDK001", 8)
    assert controller.identify_namespace(1).nsze == 10240 * 256
    assert daemon.rpc("get_nvmf_transports")[0]["max_io_qpairs_per_ctrlr"] == 4


def test_a_script_of_2018_needs_no_transport(make_daemon, host):
    daemon = make_daemon("--wait-for-rpc")
    port = daemon.free_port()
    daemon.rpc_py(
        stdin=f"""
        set_nvmf_target_options -q 32 -p 3 -u 8192
        start_subsystem_init
        construct_malloc_bdev 4 512
        construct_malloc_bdev 4 512
        construct_nvmf_subsystem {NQN} 'trtype:TCP traddr:127.0.0.1 trsvcid:{port}' {host.nqn} -s SN1 \
            -n 'Malloc0 Malloc1:7'
        """
    )
    assert host.attach(("127.0.0.1", port), NQN).active_namespaces() == [1, 7]
    [transport] = daemon.rpc("nvmf_get_transports")
    assert (transport["max_queue_depth"], transport["max_io_qpairs_per_ctrlr"]) == (32, 2)


def test_a_subsystem_is_constructed_whole_or_not_at_all(target):
    address = listen_address(target.new_address())
    address["transport"] = address.pop("trtype")
    parts = {"listen_addresses": [address], "namespaces": [{"bdev_name": "later"}]}
    before = target.rpc("nvmf_get_subsystems")
    for nqn, message in (NQN + "2", "later"), (NQN, "already"):
        with pytest.raises(RpcError, match=message):
            target.rpc("construct_nvmf_subsystem", nqn=nqn, **parts)
        assert target.rpc("nvmf_get_subsystems") == before
    target.rpc("construct_null_bdev", name="later", num_blocks=8, block_size=512)
    target.rpc("construct_nvmf_subsystem", nqn=NQN + "2", **parts)
    assert len(target.rpc("nvmf_subsystem_get_listeners", nqn=NQN + "2")) == 1


def test_tuning_without_effect_is_reported_once(daemon):
    for name in "abc":
        daemon.rpc("nvmf_create_subsystem", nqn=NQN + name, admin_label=name)
    daemon.rpc("nvmf_create_transport", trtype="TCP", io_unit_size=8192)
    daemon.wait_for_log("io_unit_size")
    assert daemon.log.count("without effect: admin_label") == 1
