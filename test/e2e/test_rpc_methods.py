"""What the methods answer, and how they refuse."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from daemon import CPUS
from jsonrpc import RpcError

NQN = "nqn.2016-06.io.spdk:cnode1"
OTHER = "nqn.2016-06.io.spdk:other"
HOST = "nqn.2016-06.io.spdk:host1"
DISCOVERY = "nqn.2014-08.org.nvmexpress.discovery"
UUID = "2b6f0cc9-04d1-4f5e-9a3c-7e1d85b0a642"
SMALL = {"num_blocks": 2048, "block_size": 512}
NOWHERE = {"trtype": "tcp", "traddr": "127.0.0.1", "trsvcid": "1"}

INVALID = (-32602, "Invalid parameters")
INTERNAL = (-32603, "Internal error")
UNDECODABLE = (-32603, "spdk_json_decode_object failed")
NO_DEVICE = (-19, "No such device")


def refusal(daemon, method, /, **params):
    with pytest.raises(RpcError) as caught:
        daemon.rpc(method, **params)
    return caught.value


def state(daemon):
    return [daemon.rpc("framework_get_config", name=name) for name in ("bdev", "nvmf")]


@pytest.fixture
def configured(daemon):
    daemon.rpc("nvmf_create_transport", trtype="tcp")
    daemon.rpc("bdev_malloc_create", name="Malloc0", uuid=UUID, **SMALL)
    daemon.rpc("bdev_null_create", name="Null0", **SMALL)
    daemon.rpc("nvmf_create_subsystem", nqn=NQN)
    daemon.rpc("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": "Malloc0"})
    daemon.rpc("nvmf_subsystem_add_host", nqn=NQN, host=HOST)
    return daemon


def add_ns(**namespace):
    return "nvmf_subsystem_add_ns", {"nqn": NQN, "namespace": {"bdev_name": "Null0"} | namespace}


def add_listener(address=NOWHERE, **params):
    return "nvmf_subsystem_add_listener", {"nqn": NQN, "listen_address": address} | params


def new_subsystem(**params):
    return "nvmf_create_subsystem", {"nqn": OTHER} | params


def new_host(**params):
    return "nvmf_subsystem_add_host", {"nqn": NQN, "host": OTHER} | params


# A call; the code and message that programs match on; and what people must find in the data.
REFUSALS = [
    (("bdev_ftl_create", {}), (-32601, "Method not found"), "bdev_ftl_create"),
    (("spdk_get_version", {"x": 1}), INVALID, "takes none"),
    (("spdk_kill_instance", {"sig_name": "SIGSTOP"}), INVALID, "SIGTERM"),
    (("framework_get_config", {"name": "iscsi"}), (-32602, "Subsystem 'iscsi' not found"), "iscsi"),
    (("log_set_flag", {"flag": "%s%n"}), (-32602, "invalid log flag"), "%s%n"),
    (("log_set_level", {"level": "LOUD"}), UNDECODABLE, "DEBUG"),
    (("bdev_get_bdevs", {"name": "gone", "timeout": 1}), NO_DEVICE, "gone"),
    (("bdev_get_iostat", {"names": ["Null0", "gone"]}), NO_DEVICE, "gone"),
    (("bdev_get_iostat", {"per_channel": True}), (-22, "Invalid argument"), "exactly one"),
    (("bdev_reset_iostat", {"name": "gone"}), NO_DEVICE, "gone"),
    (("bdev_malloc_create", {"num_blocks": 8}), UNDECODABLE, "block_size is required"),
    (("bdev_malloc_create", SMALL | {"size": 1}), UNDECODABLE, '"size"'),
    (("bdev_malloc_create", SMALL | {"num_blocks": 2**64}), UNDECODABLE, str(2**64)),
    (("bdev_malloc_create", SMALL | {"block_size": 520}), (-22, "Invalid argument"), "520"),
    (("bdev_malloc_create", SMALL | {"name": "Null0"}), (-17, "File exists"), "Null0"),
    (("bdev_malloc_delete", {"name": "Null0"}), NO_DEVICE, "bdev_null_delete"),
    (("bdev_null_resize", {"name": "gone", "new_size": 2}), NO_DEVICE, "gone"),
    (
        ("bdev_aio_create", {"name": "a", "filename": "/no/such"}),
        (-2, "No such file or directory"),
        "/no/such",
    ),
    (("nvmf_create_transport", {"trtype": "TCP"}), (-32603, "Transport type 'TCP' already exists"), "TCP"),
    (("nvmf_create_transport", {"trtype": "{x}"}), (-32602, "Invalid transport type '{x}'"), "RDMA"),
    (("nvmf_get_transports", {"trtype": "rdma"}), NO_DEVICE, "RDMA"),
    (("nvmf_get_subsystems", {"nqn": OTHER}), NO_DEVICE, OTHER),
    (("nvmf_delete_subsystem", {"nqn": OTHER}), INVALID, OTHER),
    (("nvmf_subsystem_get_listeners", {"nqn": OTHER}), INVALID, OTHER),
    (("nvmf_subsystem_remove_ns", {"nqn": NQN, "nsid": 7}), INVALID, "7"),
    (("nvmf_subsystem_remove_host", {"nqn": NQN, "host": OTHER}), INTERNAL, OTHER),
    (("nvmf_subsystem_remove_listener", add_listener()[1]), INVALID, "127.0.0.1"),
    (new_subsystem(nqn=NQN), (-32603, f"Unable to create subsystem {NQN}"), NQN),
    (new_subsystem(nqn="disk"), (-32603, "Unable to create subsystem disk"), "disk"),
    (new_subsystem(serial_number="x" * 21), INVALID, "serial"),
    (new_subsystem(min_cntlid=6, max_cntlid=5), (-32602, "Invalid cntlid range [6-5]"), "cntlid"),
    (new_subsystem(tgt_name="second"), (-32603, "Unable to find target second"), "tgt_name"),
    (new_subsystem(max_write_zeroes_size_kib=12), INVALID, "power of two"),
    (add_ns(bdev_name="gone"), INVALID, "gone"),
    (add_ns(bdev_name="Malloc0"), INVALID, "Malloc0"),
    (add_ns(nsid=1), INVALID, "1"),
    (add_ns(nguid="12"), INVALID, "namespace.nguid"),
    (add_ns(readonly=True), INVALID, "namespace.readonly"),
    (add_ns(ptpl_file="/no/such/file"), INVALID, "/no/such/file"),
    (add_listener(NOWHERE | {"trsvcid": 4420}), INVALID, "listen_address.trsvcid must be a string"),
    (add_listener(NOWHERE | {"traddr": "localhost"}), INVALID, "localhost"),
    (new_host(host=HOST), INTERNAL, HOST),
    (new_host(nqn=OTHER), INVALID, OTHER),
    (new_host(psk="key0"), INTERNAL, "psk is not the name of a key"),
    (add_listener(ana_state="inaccessible"), INVALID, "ana_reporting"),
    (add_listener(NOWHERE | {"trtype": "RDMA"}, secure_channel=True), INVALID, "only TCP"),
    (new_subsystem(ana_reporting=True, max_namespaces=8193), INVALID, "8192"),
    (("nvmf_subsystem_set_ns_ana_group", {"nqn": NQN, "nsid": 1, "anagrpid": 1}), INVALID, "ana_reporting"),
    (("nvmf_ns_add_host", {"nqn": NQN, "nsid": 1, "host": HOST}), INVALID, "no_auto_visible"),
    (("nvmf_ns_remove_host", {"nqn": NQN, "nsid": 7, "host": HOST}), INVALID, "nsid 7"),
    (("bdev_set_qos_limit", {"name": "Null0"}), (-22, "No rate limits specified"), "rw_ios_per_sec"),
    (("bdev_set_qos_limit", {"name": "gone", "rw_ios_per_sec": 1000}), NO_DEVICE, "gone"),
    (("nvmf_subsystem_set_host_qos_limit", {"nqn": NQN, "host": "h", "rw_ios_per_sec": 1}), INVALID, "'h'"),
    (("nvmf_discovery_add_referral", {"address": NOWHERE | {"traddr": "0.0.0.0"}}), INVALID, "connect to"),
    (("nvmf_discovery_add_referral", {"address": NOWHERE, "subnqn": "disk"}), INVALID, "disk"),
    (
        ("nvmf_discovery_remove_referral", {"address": NOWHERE}),
        (-32603, "Unable to remove a referral."),
        "127.0.0.1",
    ),
]

# Accepting any of these would leave someone believing in a protection that is not there.
UNSUPPORTED = {
    "passthrough": new_subsystem(passthrough=True),
    "md_size": ("bdev_malloc_create", SMALL | {"md_size": 8}),
    "dif_type": ("bdev_null_create", SMALL | {"name": "a", "dif_type": 1}),
    "admin_cmd_passthru.sanitize": ("nvmf_set_config", {"admin_cmd_passthru": {"sanitize": True}}),
}


def test_refusals_keep_spdks_code_and_text_explain_themselves_and_change_nothing(configured):
    before = state(configured)
    for (method, params), expected, cause in REFUSALS:
        error = refusal(configured, method, **params)
        assert (error.code, error.message) == expected, (method, params, error)
        assert cause in error.data, (method, params)
    assert state(configured) == before


def test_missing_features_are_refused_by_name(configured):
    before = state(configured)
    for name, (method, params) in UNSUPPORTED.items():
        error = refusal(configured, method, **params)
        assert (error.code, error.message) == INVALID, name
        assert f"{name} cannot be" in error.data
        assert "does not support" in error.data
    assert state(configured) == before


def test_ignored_options_are_noted_in_the_log(daemon):
    daemon.rpc("nvmf_create_transport", trtype="tcp", num_shared_buffers=8192, zcopy=False, io_unit_size=1)
    assert daemon.wait_for_log("without effect").endswith(": num_shared_buffers, io_unit_size\n")
    daemon.rpc("framework_set_scheduler", name="dynamic")
    daemon.wait_for_log("framework_set_scheduler: accepted, but without effect")


def test_a_transport_reports_its_own_options(daemon):
    options = {
        "max_queue_depth": 64,
        "in_capsule_data_size": 0,
        "c2h_success": False,
        "masked_oncs": ["nvmwzsv"],
    }
    error = refusal(daemon, "nvmf_create_transport", trtype="tcp", max_io_size=1)
    assert (error.code, error.message) == (-32603, "Transport type 'tcp' create failed")
    assert daemon.rpc("nvmf_get_transports") == []
    daemon.rpc("nvmf_create_transport", trtype="tcp", no_srq=True, buf_cache_size=32, **options)
    [transport] = daemon.rpc("nvmf_get_transports", trtype="Tcp")
    expected = options | {"trtype": "TCP", "max_io_size": 1 << 20, "iobuf_small_cache_size": 32}
    assert transport.items() >= expected.items()
    assert "no_srq" not in transport


def test_a_subsystem_is_built_described_and_taken_apart(configured):
    rpc = configured.rpc
    address = {
        "trtype": "TCP",
        "adrfam": "IPv4",
        "traddr": "127.0.0.1",
        "trsvcid": str(configured.free_port()),
    }
    rpc("nvmf_subsystem_add_listener", nqn=NQN, listen_address=address | {"trtype": "tcp", "adrfam": "ipv4"})
    discovery, subsystem = rpc("nvmf_get_subsystems")
    assert (discovery["nqn"], discovery["subtype"]) == (DISCOVERY, "Discovery")
    namespace = {"nsid": 1, "bdev_name": "Malloc0", "name": "Malloc0", "uuid": UUID}
    assert subsystem == {
        "nqn": NQN,
        "subtype": "NVMe",
        "listen_addresses": [address],
        "allow_any_host": False,
        "hosts": [{"nqn": HOST}],
        "serial_number": "7266120f9f87557ab4f3",
        "model_number": "SPDK bdev Controller",
        "max_namespaces": 1024,
        "passthrough": False,
        "min_cntlid": 1,
        "max_cntlid": 65519,
        "dmrsl": 0,
        "wzsl": 0,
        "namespaces": [namespace | {"nguid": UUID.replace("-", "").upper()}],
    }
    assert rpc("nvmf_subsystem_get_listeners", nqn=NQN) == [{"address": address}]
    assert rpc("nvmf_subsystem_get_controllers", nqn=NQN) == rpc("nvmf_subsystem_get_qpairs", nqn=NQN) == []
    assert [bdev["claimed"] for bdev in rpc("bdev_get_bdevs")] == [True, False]

    rpc("nvmf_subsystem_remove_listener", nqn=NQN, listen_address=address)
    rpc("nvmf_subsystem_remove_host", nqn=NQN, host=HOST)
    rpc("nvmf_subsystem_remove_ns", nqn=NQN, nsid=1)
    rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=True)
    emptied = {"listen_addresses": [], "hosts": [], "namespaces": [], "allow_any_host": True}
    assert rpc("nvmf_get_subsystems", nqn=NQN) == [subsystem | emptied]
    rpc("nvmf_delete_subsystem", nqn=NQN)
    assert rpc("nvmf_get_subsystems") == [discovery]


def test_older_names_and_units_work(daemon):
    daemon.rpc(
        "nvmf_subsystem_create",
        nqn=NQN,
        max_namespaces=0,
        max_discard_size_kib=512,
        max_write_zeroes_size_kib=64,
    )
    [subsystem] = daemon.rpc("get_nvmf_subsystems", nqn=NQN)
    assert (subsystem["max_namespaces"], subsystem["dmrsl"], subsystem["wzsl"]) == (1024, 1024, 4)
    assert "get_bdevs" not in daemon.rpc("rpc_get_methods")
    assert "get_bdevs" in daemon.rpc("rpc_get_methods", include_aliases=True)


def test_bdevs_are_described_resized_and_deleted(daemon):
    path = daemon.directory / "disk"
    path.write_bytes(bytes(1 << 20))
    assert daemon.rpc("bdev_malloc_create", uuid=UUID, **SMALL) == "Malloc0"
    daemon.rpc("bdev_null_create", name="null", **SMALL)
    daemon.rpc("bdev_aio_create", name="file", filename=str(path), block_size=4096, readonly=True)
    os.truncate(path, 2 << 20)
    daemon.rpc("bdev_aio_rescan", name="file")
    daemon.rpc("bdev_null_resize", name="null", new_size=3)

    malloc, null, aio = daemon.rpc("bdev_get_bdevs")
    sizes = [(each["product_name"], each["num_blocks"], each["block_size"]) for each in (malloc, null, aio)]
    assert sizes == [("Malloc disk", 2048, 512), ("Null disk", 6144, 512), ("AIO disk", 512, 4096)]
    assert daemon.rpc("bdev_get_bdevs", name=UUID) == [malloc]
    assert malloc["driver_specific"] == {}
    assert (malloc["supported_io_types"]["unmap"], malloc["supported_io_types"]["nvme_io"]) == (True, False)
    assert aio["driver_specific"]["aio"] == {
        "filename": str(path),
        "block_size_override": True,
        "readonly": True,
        "fallocate": False,
        "nowait": False,
        "device": path.stat().st_dev,
        "inode": path.stat().st_ino,
        "engine": "libaio",
    }
    for kind, name in ("malloc", "Malloc0"), ("null", "null"), ("aio", "file"):
        assert daemon.rpc(f"bdev_{kind}_delete", name=name) is True
    assert daemon.rpc("bdev_get_bdevs") == []


@pytest.mark.once
def test_only_a_chosen_nowait_of_false_leaves_all_io_to_workers(daemon, tmp_path):
    cases = [
        ("aio", {}, False),
        ("aio", {"nowait": True}, False),
        ("aio", {"nowait": False, "readonly": False}, False),  # as SPDK's clients always send
        ("aio", {"nowait": False}, True),
        ("aio", {"workers_only": True, "nowait": False, "readonly": False}, True),
        ("uring", {"workers_only": True}, True),
    ]
    path = tmp_path / "disk"
    path.write_bytes(bytes(4096))
    for kind, params, workers_only in cases:
        daemon.rpc(f"bdev_{kind}_create", name="file", filename=str(path), **params)
        assert state(daemon)[0][0]["params"].get("workers_only", False) == workers_only, params
        daemon.rpc(f"bdev_{kind}_delete", name="file")


def test_a_size_past_double_precision_stays_exact(daemon):
    daemon.rpc("bdev_null_create", name="huge", num_blocks=2**53 + 1, block_size=512)
    assert daemon.rpc("bdev_get_bdevs")[0]["num_blocks"] == 2**53 + 1
    assert state(daemon)[0][0]["params"]["num_blocks"] == 2**53 + 1


def test_statistics_cover_each_bdev_and_reactor(configured):
    rpc = configured.rpc
    assert [each["name"] for each in rpc("bdev_get_iostat")["bdevs"]] == ["Malloc0", "Null0"]
    assert [each["name"] for each in rpc("bdev_get_iostat", name="Null0", per_channel=False)["bdevs"]] == [
        "Null0"
    ]
    *threads, _ = rpc("thread_get_stats")["threads"]
    channels = rpc("bdev_get_iostat", names=["Null0"], per_channel=True)["channels"]
    groups = rpc("nvmf_get_stats")["poll_groups"]
    reactors = rpc("framework_get_reactors")["reactors"]
    assert [int(thread["cpumask"], 16) for thread in threads] == [1 << cpu for cpu in CPUS]
    assert [channel["thread_id"] for channel in channels] == [thread["id"] for thread in threads]
    assert [group["name"] for group in groups] == [thread["name"] for thread in threads]
    assert groups[0]["transports"] == [{"trtype": "TCP"}]
    assert [os.sched_getaffinity(reactor["tid"]) for reactor in reactors] == [{cpu} for cpu in CPUS]


def test_the_log_is_tuned_live(daemon):
    daemon.rpc("log_set_level", level="error")
    daemon.rpc("log_set_print_level", level="DEBUG")
    daemon.rpc("log_set_flag", flag="rpc")
    assert (daemon.rpc("log_get_level"), daemon.rpc("log_get_print_level")) == ("ERROR", "DEBUG")
    assert [flag for flag, on in daemon.rpc("log_get_flags").items() if on] == ["rpc"]
    daemon.wait_for_log("RPC log_get_flags: done")
    daemon.rpc("log_clear_flag", flag="all")
    assert not any(daemon.rpc("log_get_flags").values())


def test_methods_keep_to_their_phase(make_daemon):
    daemon = make_daemon("--wait-for-rpc")
    error = refusal(daemon, "bdev_get_bdevs")
    assert (error.code, error.message) == (-1, "Method may only be called after framework is initialized")
    current = daemon.rpc("rpc_get_methods", current=True)
    assert "framework_start_init" in current
    assert "bdev_get_bdevs" not in current
    daemon.rpc("nvmf_set_max_subsystems", max_subsystems=1)

    with daemon.connect_rpc() as waiter:
        waiter.send(json.dumps({"id": "waiting", "method": "framework_wait_init"}).encode())
        waiter.call("log_get_level")  # answered first, so the wait has not ended
        daemon.rpc("framework_start_init")
        assert waiter.receive() == {"jsonrpc": "2.0", "id": "waiting", "result": True}

    error = refusal(daemon, "framework_start_init")
    assert (error.code, error.message) == (-1, "Method may only be called before framework is initialized")
    daemon.rpc("nvmf_create_subsystem", nqn=NQN)
    assert refusal(daemon, "nvmf_create_subsystem", nqn=OTHER).code == -32603


def test_an_allow_list_hides_the_other_methods(make_daemon):
    daemon = make_daemon("--rpcs-allowed", "spdk_get_version,rpc_get_methods,vhost_get_controllers")
    assert sorted(daemon.rpc("rpc_get_methods")) == ["rpc_get_methods", "spdk_get_version"]
    error = refusal(daemon, "get_bdevs")
    assert error.code == -32601
    assert "--rpcs-allowed" in error.data


def test_kill_instance_answers_and_stops_in_order(configured):
    assert configured.rpc("spdk_kill_instance", sig_name="SIGTERM") is True
    assert configured.wait() == 0
    assert not configured.socket_path.exists()


def test_kill_instance_can_kill(daemon):
    daemon.rpc_py("spdk_kill_instance", "SIGKILL")
    assert daemon.wait() == -signal.SIGKILL


def test_ram_disks_made_at_once_get_different_names(daemon):
    with ThreadPoolExecutor(4) as pool:
        calls = [
            pool.submit(daemon.rpc, "bdev_malloc_create", num_blocks=16384, block_size=4096) for _ in range(4)
        ]
    assert sorted(call.result() for call in calls) == [f"Malloc{number}" for number in range(4)]


def test_a_relative_filename_is_kept_as_an_absolute_one(daemon, tmp_path):
    disk = tmp_path / "disk"
    disk.write_bytes(bytes(1 << 20))
    relative = os.path.relpath(disk, os.readlink(f"/proc/{daemon.pid}/cwd"))
    daemon.rpc("bdev_aio_create", name="Disk", filename=relative)
    [bdev] = daemon.rpc("bdev_get_bdevs")
    kept = bdev["driver_specific"]["aio"]["filename"]
    assert os.path.isabs(kept)
    assert disk.samefile(kept)


def test_an_identifier_shared_by_two_subsystems_draws_a_warning(daemon):
    for nqn in NQN, OTHER:
        daemon.rpc("nvmf_create_subsystem", nqn=nqn)
        bdev = daemon.rpc("bdev_malloc_create", **SMALL)
        daemon.rpc("nvmf_subsystem_add_ns", nqn=nqn, namespace={"bdev_name": bdev, "uuid": UUID})
    assert OTHER in daemon.wait_for_log(f"shares uuid {UUID.replace('-', '')}")
