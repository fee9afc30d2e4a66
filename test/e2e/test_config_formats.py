"""The files that users of SPDK and nvmet already have, and the flags that check and print them."""

import base64
import json
import re
import uuid

import pytest

from host import Host
from jsonrpc import RpcError
from nvme import Namespace, Status
from stored import DISK_SIZE, UUID, Site, run_daemon
from target import NQN, OTHER_NQN, listen_address

SPDK_FILES = ["spdk.conf", "spdk-18.07.json", "spdk-23.01.json"]
ALL_FILES = [*SPDK_FILES, "nvmet.json"]
WIDE_ENCODINGS = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
LIMITS = ("max_queue_depth", "max_io_qpairs_per_ctrlr", "in_capsule_data_size", "max_io_size")


@pytest.fixture
def site(make_daemon):
    return Site(make_daemon(start=False))


@pytest.fixture
def host():
    yield (host := Host("host"))
    host.close()


def printed(site, content):
    result = run_daemon("--print-config", site.write(content))
    assert result.returncode == 0, result.stderr
    return result.stdout


def calls_read(site, content):
    """What load_config would do."""
    with site.daemon.connect_rpc() as connection:
        connection.call(
            "framework_get_config_calls", data=base64.b64encode(site.write(content).read_bytes()).decode()
        )
        return [
            (call["method"], call.get("params"))
            for call in connection.call("framework_get_config_calls")["calls"]
        ]


def built(site):
    saved = [site.daemon.rpc(query) for query in ("bdev_get_bdevs", "nvmf_get_subsystems")]
    saved += [each[limit] for each in site.daemon.rpc("nvmf_get_transports") for limit in LIMITS]
    return re.sub(r'"[0-9a-fA-F-]{32,36}"', "", json.dumps(saved))  # RAM disks get new ones


def problems(site, content):
    path = site.write(content)
    result = run_daemon("--check-config", path)
    assert result.returncode == bool(result.stdout), result.stderr
    return result.stdout.replace(f"{path}:", "").splitlines()


@pytest.mark.parametrize("name", SPDK_FILES)
def test_spdks_file_serves_the_same_disk_to_the_same_host(site, host, name):
    site.start(site.text(name))
    controller = host.attach(site.address, NQN)
    assert controller.identify().sn == "SPDK00000000000001"
    assert controller.identifiers(3)["uuid"] == uuid.UUID(UUID).bytes
    assert (
        controller.io_queue(entries=64).run(Namespace(3).read(1, 2)).data
        == site.disks[0].read_bytes()[512:1536]
    )
    assert host.try_connect(site.address, NQN, hostnqn=NQN + "stranger").status == Status.CONNECT_INVALID_HOST
    [transport] = site.daemon.rpc("nvmf_get_transports")
    assert [transport[limit] for limit in LIMITS] == [64, 4, 8192, 65536]
    assert not re.search("construct_|max_qpairs", site.daemon.rpc_py("save_config").stdout)


@pytest.mark.once
@pytest.mark.parametrize("name", SPDK_FILES[1:])
def test_load_config_takes_spdks_json(site, host, name):
    site.daemon.restart("--wait-for-rpc")
    site.daemon.rpc_py("load_config", stdin="// from the old machine\n" + site.text(name))
    assert host.attach(site.address, NQN).active_namespaces() == [3]
    assert site.daemon.rpc("nvmf_get_transports")[0]["max_io_qpairs_per_ctrlr"] == 4


@pytest.mark.parametrize("name", ALL_FILES)
def test_load_config_builds_the_same_target_as_the_flag(site, name):
    site.start(site.text(name))
    expected = built(site)
    site.daemon.restart("--wait-for-rpc")
    site.daemon.rpc_py("load_config", "-j", site.write(site.text(name).encode("utf-16")))
    assert built(site) == expected


def test_an_ini_file_joins_a_running_target_and_leaves_its_flags_alone(site, host):
    def refusal_of_a_drive():
        with pytest.raises(RpcError) as refusal:
            site.daemon.rpc("bdev_nvme_attach_controller", name="d", trtype="PCIe", traddr="ffff:ff:1f.7")
        return refusal.value.data

    site.daemon.start()
    site.daemon.rpc("nvmf_create_transport", trtype="TCP")
    before = refusal_of_a_drive()
    text = site.text("spdk.conf").replace("[Global]", "[Global]\nNoPci Yes\nPciBlacklist ffff:ff:1f.7")
    warnings = site.daemon.rpc_py("load_config", stdin=text).stderr
    assert (
        "standard input:2: [Global]: skipped, as the target has started: give ReactorMask as -m" in warnings
    )
    assert host.attach(site.address, NQN).active_namespaces() == [1, 3]
    assert refusal_of_a_drive() == before


def test_every_section_of_an_ini_file_takes_effect(site, host):
    site.daemon.cpu_mask = None
    site.start(site.text("spdk.conf"))
    rpc = site.daemon.rpc
    assert [reactor["lcore"] for reactor in rpc("framework_get_reactors")["reactors"]] == [0]
    assert {bdev["name"]: (bdev["num_blocks"], bdev["block_size"]) for bdev in rpc("bdev_get_bdevs")} == {
        "Malloc0": (1024, 4096),
        "Malloc1": (1024, 4096),
        "Null0": (262144, 4096),
        "AIO0": (DISK_SIZE // 512, 512),
    }
    saved = {call["method"]: call.get("params") for call in rpc("framework_get_config", name="bdev")}
    assert saved["bdev_nvme_set_options"]["timeout_us"] == 7_000_000
    assert saved["bdev_nvme_set_options"]["action_on_timeout"] == "reset"
    controller = host.attach(site.address, OTHER_NQN)
    assert (controller.identify().sn, controller.active_namespaces()) == ("Second one", [1, 2])
    site.daemon.wait_for_log("without effect: RetryCount, AdminPollRate")


def test_an_ini_file_attaches_a_controller_and_stacks_bdevs_on_it(site, target):
    target.add_namespace()
    trid = " ".join(f"{key}:{value}" for key, value in listen_address(target.address).items())
    text = f"""
        [Transport]
        Type TCP
        MaxQueueDepth 32
        [Split]
        Split Nvme0n1 2
        [Passthru]
        PT Nvme0n1p0 Through
        [RAID1]
        Name Striped
        RaidLevel 0
        StripSize 64
        NumDevices 2
        Devices Through Nvme0n1p1
        [Nvme]
        TransportId "{trid} subnqn:{NQN}" Nvme0
    """
    assert problems(site, text) == []
    assert target.controller_ids() == set()
    site.start(text)
    assert site.daemon.rpc("bdev_get_bdevs", name="Striped")[0]["num_blocks"] == 16384
    assert site.daemon.rpc("nvmf_get_transports")[0]["max_queue_depth"] == 32
    site.daemon.stop()


def test_what_an_ini_file_has_but_never_uses_is_skipped(site, host):
    unused = "[Pmem]\nBlk /absent Pmem0\n[OCF]\nOCF Cached wt A B\n[Vmd]\nEnable No\n[Transport]\nType FC\n"
    site.start(site.text("spdk.conf") + unused + "[QoS]\nLimit_IOPS AIO0 20000\nLimit_Read_BPS AIO0 30\n")
    assert host.attach(site.address, NQN).active_namespaces() == [1, 3]
    site.daemon.wait_for_log(r"\[Pmem\]: skipped, as weft has no Pmem bdevs")
    limits = site.daemon.rpc("bdev_get_bdevs", name="AIO0")[0]["assigned_rate_limits"]
    assert (limits["rw_ios_per_sec"], limits["r_mbytes_per_sec"], limits["w_mbytes_per_sec"]) == (
        20000,
        30,
        0,
    )


def test_the_older_and_rarer_ini_keys_become_calls(site):
    text = f"""
        [Transport]
        Type RDMA
        Type TCP
        [Nvme]
        BDF 0000:05:00.0 Named
        ResetControllerOnTimeout Yes
        NvmeTimeoutValue 9
        [Ceph]
        Ceph pool image 4096
        [BdevError]
        BdevError Ceph0
        [Subsystem1]
        NQN {NQN}
        Mode Direct
        NVMe 0000:05:00.0
        [Subsystem2]
        NQN {OTHER_NQN}
        Mode Direct
        NVMe 0000:06:00.0
        [Subsystem3]
        NQN {NQN}3
        Mode Virtual
        NVMe 0000:07:00.0
    """
    calls = [call for each in json.loads(printed(site, text))["subsystems"] for call in each["config"]]

    def given(method):
        return [call["params"] for call in calls if call["method"] == method]

    assert given("nvmf_create_transport") == [{"trtype": "RDMA"}, {"trtype": "TCP"}]
    assert given("bdev_nvme_set_options") == [{"timeout_us": 9_000_000, "action_on_timeout": "reset"}]
    assert given("bdev_rbd_create") == [
        {"name": "Ceph0", "pool_name": "pool", "rbd_name": "image", "block_size": 4096}
    ]
    assert given("bdev_error_create") == [{"base_name": "Ceph0"}]
    drives = {each["name"] + "n1": each["traddr"] for each in given("bdev_nvme_attach_controller")}
    exports = {
        each["nqn"]: drives.pop(each["namespace"]["bdev_name"]) for each in given("nvmf_subsystem_add_ns")
    }
    assert (exports, drives) == ({NQN: "0000:05:00.0", OTHER_NQN: "0000:06:00.0"}, {})


def test_nvmets_file_keeps_every_identity(site, host):
    site.start(site.text("nvmet.json"))
    controller = host.attach(site.address, NQN)
    data = controller.identify()
    assert (data.sn, data.mn, data.cntlid) == ("4f3c2b1a09e8d7c6", "Linux", 100)
    assert controller.active_namespaces() == [3, 4]
    assert controller.identifiers(3)["uuid"] == uuid.UUID(UUID).bytes
    assert controller.identifiers(3)["nguid"].hex() == "00112233445566778899aabbccddeeff"
    assert "nguid" not in controller.identifiers(4)
    assert controller.identify_namespace(4).nguid == bytes(16)
    assert controller.io_queue().run(Namespace(4, 4096).read(0, 1)).data == site.disks[1].read_bytes()[:4096]
    [listener] = site.daemon.rpc("nvmf_subsystem_get_listeners", nqn=NQN)
    states = {each["ana_group"]: each["ana_state"] for each in listener["ana_states"]}
    assert (states[1], states[2]) == ("optimized", "non_optimized")
    assert site.daemon.rpc("nvmf_discovery_get_referrals")[0]["address"]["traddr"] == "192.0.2.7"
    assert host.try_connect(site.address, NQN, hostnqn=NQN + "stranger").status == Status.CONNECT_INVALID_HOST
    assert host.attach(site.address, "testnqn").identify().sn == "77aa"


@pytest.mark.parametrize("name", ALL_FILES)
def test_a_printed_file_builds_the_same_target(site, name):
    def built_from(text):
        site.start(text)
        return built(site)

    text = printed(site, site.text(name))
    assert not re.search("construct_|max_qpairs|io_unit_size", text)
    assert printed(site, text) == text
    assert built_from(text) == built_from(site.text(name))


@pytest.mark.parametrize("name", ALL_FILES)
def test_a_check_runs_beside_the_target_and_touches_nothing(site, name):
    site.start(site.text(name))
    before = [(disk.stat().st_mtime_ns, disk.read_bytes()) for disk in site.disks]
    assert problems(site, site.text(name)) == []
    assert [(disk.stat().st_mtime_ns, disk.read_bytes()) for disk in site.disks] == before


@pytest.mark.once
@pytest.mark.parametrize("name", ALL_FILES)
def test_files_as_people_save_them_read_like_clean_ones(site, name):
    text = site.text(name)
    spoilt = [
        "\ufeff" + text,
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        text.replace("  ", "\t").replace("\n", " \n\n"),
        "# moved\n" + text.replace("\n", ' # it\'s "old"\n').rstrip(),
    ]
    if name == "spdk.conf":
        spoilt += [
            re.sub(r"(?m)^\s*\S+", lambda word: word[0].lower(), text),
            re.sub(r"(?m)^(  \w+) ", r"\1 = ", text),
        ]
    else:
        spoilt += [text.replace("[", "[ /* a list */"), text.replace("\n", " // note\n")]
    spoilt += [("\ufeff" + text.replace("\n", "\r\n")).encode(encoding) for encoding in WIDE_ENCODINGS]
    spoilt += [("# für später\n" + text).encode("latin-1")]
    clean = printed(site, text)
    assert [printed(site, each) for each in spoilt] == [clean] * len(spoilt)
    site.daemon.start()
    assert [calls_read(site, each) for each in spoilt] == [calls_read(site, text)] * len(spoilt)


@pytest.mark.parametrize("encoding", WIDE_ENCODINGS)
def test_every_character_outlasts_its_encoding(site, encoding):
    name = "ü€\U0001f4be" * 20
    text = f"\ufeff[Null]\nDev {name} 1\n#" + "€" * 5000
    assert name in printed(site, text.encode(encoding))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "[Null]".encode("utf-16-le"),
            "config:1:2: there is a NUL byte; if the file is UTF-16 "
            "without a byte-order mark, save it as UTF-8",
        ),
        ("[Null]\nDev".encode("utf-16")[:-1], "config:2:3: this is not a character in the encoding"),
        (
            "[Null]\n\ud800 ".encode("utf-16", "surrogatepass"),
            "config:2:1: this is not a character in the encoding",
        ),
        ("".encode("utf-16"), "config is empty"),
        ("[Null]\nDev ü 1".encode("latin-1"), "config:2: a value is not UTF-8"),
    ],
    ids=range(5),
)
def test_bytes_that_are_not_text_get_one_message_by_both_routes(site, content, message):
    site.daemon.start()
    path = site.write(content)
    for result in (
        run_daemon("--print-config", path),
        site.daemon.rpc_py("load_config", "-j", path, check=False),
    ):
        assert result.returncode == 1
        assert message in result.stderr


SLIPS = [
    ("spdk-18.07.json", r'(?i)"trtype": "tcp"', '"trtype": " TCP "', "trtype ' TCP ' is not known"),
    ("spdk-18.07.json", r'"nsid": 3', '"nsid": 3, "nsid": 4', "nsid is given twice"),
    ("spdk-23.01.json", r'(?i)"trtype": "tcp"', '"trtype": "TCP."', "trtype 'TCP.' is not known"),
    ("spdk-23.01.json", r'("recv_buf_size": )(\d+)', r'\1"\2"', "recv_buf_size must be a whole number"),
    ("spdk-23.01.json", r'("recv_buf_size": )\d+', r"\1NaN", "'NaN' is not a JSON value"),
    ("nvmet.json", r'"nsid": 3', '"nsid": 3.0', 'nsid must be a whole number, not "3.0"'),
    ("nvmet.json", "testnqn", r"test\\u0000", r"a string holds a malformed escape or \u0000"),
    ("nvmet.json", r"\A", "```json\n", "expected a value but found '`'"),
]


@pytest.mark.parametrize(("name", "good", "bad", "message"), SLIPS, ids=range(len(SLIPS)))
def test_a_slip_of_the_hand_is_named_by_both_routes(site, name, good, bad, message):
    path = site.write(re.sub(good, bad, site.text(name)))
    started = run_daemon("-r", site.daemon.socket_path, "-c", path)
    site.daemon.restart("--wait-for-rpc")
    for result in started, site.daemon.rpc_py("load_config", "-j", path, check=False):
        assert result.returncode == 1
        assert re.search(rf"config:\d+:.*{re.escape(message)}", result.stderr)


@pytest.mark.parametrize("name", SPDK_FILES[1:])
def test_the_order_of_keys_and_a_point_in_a_whole_number_change_nothing(site, name):
    site.start(site.text(name))
    expected = built(site)
    text = json.dumps(json.loads(site.text(name), parse_int=float), sort_keys=True)
    site.start(text)
    assert built(site) == expected
    site.daemon.restart("--wait-for-rpc")
    site.daemon.rpc_py("load_config", stdin=text)
    assert built(site) == expected


def test_a_check_lists_every_problem_in_order(site):
    text = site.text("spdk.conf")
    for good, bad in [
        ("MaxQueueDepth 64", "MaxQueueDepth deep"),
        ("disk0.img", "absent.img"),
        ("RetryCount", "RetyCount"),
        ("Host nqn.2025-01", "Host nqn.x"),
        ("Namespace Null0", "Namespace Null9"),
    ]:
        text = text.replace(good, bad)
    expected = [
        r"7: \[Nvmf\] MaxQueueDepth: 'deep' is not a whole number",
        r"18: \[AIO\] AIO: .*absent.img: No such file",
        r"24: \[Nvme\] RetyCount: weft knows no such key",
        r"34: \[Subsystem1\] Host: .*not a valid NQN",
        r"44: \[Subsystem2\] Namespace: .*Null9",
    ]
    for pattern, line in zip(expected, problems(site, text), strict=True):
        assert re.match(pattern, line)


REFUSALS = [
    ("spdk.conf", "Dev Null0 1024 4096", "Dev Null0 1024 4096 8 1", "md_size"),
    ("spdk.conf", "[Null]", "[Lvol]", r"\[Lvol\]: weft has no such section"),
    ("spdk.conf", "[Null]\n  Dev", "[Pmem]\n  Blk /pool Null0\n#", "no Pmem bdevs, but the file uses Null0"),
    (
        "spdk.conf",
        "[Null]",
        "[crypto]\nCRY AIO0 Safe 5ec2e7 x\n[Null]",
        "no AES-CBC crypto bdevs, but the file uses AIO0",
    ),
    ("spdk.conf", "[Null]", "[Host1]\nNetmask 10.0.0.0/8\n[Null]", "cannot admit hosts by Netmask"),
    ("spdk.conf", "[Nvmf]", "[Nvmf]\nAdminCmdPassthruIdentifyCtrlr Yes", "command passthrough"),
    ("spdk.conf", "TCP 127.0.0.1", "FC 127.0.0.1", "'FC'"),
    ("spdk.conf", "AllowAnyHost No", "AllowAnyHost Never", "neither Yes nor No"),
    ("spdk.conf", "AllowAnyHost No", "AllowAnyHost No\nAllowAnyHost Yes", "line 33 has set this already"),
    ("spdk.conf", 'SN "Second one"', "SN Second one", "one with spaces needs quotes"),
    ("spdk.conf", 'SN "Second one"', 'SN "Second one', "a quote is not closed"),
    ("spdk.conf", "TCP 127.0.0.1", "TCP ::1", r"nor like \[fd00::1\]:4420"),
    ("spdk.conf", "ReactorMask 0x1", "ReactorMask all", "ReactorMask: "),
    ("spdk.conf", "NumberOfLuns 2", "NumberOfLuns 4000000000", "at most"),
    ("spdk-23.01.json", '"identify_ctrlr": false', '"identify_ctrlr": true', "identify_ctrlr"),
    ("spdk-23.01.json", '"tls_version": 0', '"psk_key": "5ec2e7"', "psk_key"),
    ("spdk-23.01.json", "bdev_aio_create", "bdev_ocf_create", "no method .*bdev_ocf_create"),
    ("nvmet.json", '"pi_enable": "0"', '"pi_enable": "1"', "protection information"),
    ("nvmet.json", '"trtype": "tcp"', '"trtype": "loop"', "only tcp and rdma"),
    ("nvmet.json", '"tsas": "none"', '"tsas": "tls1.3"', "TLS"),
    ("nvmet.json", '"allowed_hosts"', '"allow_hosts"', "knows no key .*allow_hosts"),
    ("nvmet.json", '"nqn": "testnqn"', '"nqn": "another"', "no subsystem .*testnqn"),
    ("nvmet.json", '"non-optimized"', '"persistent-loss"', "lacks the ANA state persistent-loss"),
    ("nvmet.json", '"version": "1.3"', '"version": "1,3"', "version must be like 1.3"),
    ("nvmet.json", '"discovery": {}', '"discovery": {"nqn": "testnqn"}', "which a subsystem has"),
    (
        "nvmet.json",
        '"nqn": "testnqn"',
        '"nqn": "testnqn", "passthru": [{"enable": 1}]',
        "command passthrough",
    ),
    (
        "nvmet.json",
        '"nqn": "testnqn"',
        '"nqn": "x"}, {"nqn": "testnqn", "passthru": [{"device": {"path": "/dev/nvme9"}}]',
        "command passthrough",
    ),
    ("nvmet.json", '"portid": "7"', '"portid": "65536"', "portid must be from 0 to 65535"),
    (
        "nvmet.json",
        '"hosts": [',
        '"hosts": [{"nqn": "nqn.2025-01.test.weft:host", "dhchap": {"key": "5ec2e7"}},',
        "keys only from files",
    ),
]


@pytest.mark.parametrize(("name", "good", "bad", "message"), REFUSALS, ids=range(len(REFUSALS)))
def test_what_weft_lacks_or_cannot_be_sure_of_is_refused_by_name(site, name, good, bad, message):
    assert good in site.text(name)
    result = run_daemon("-r", site.daemon.socket_path, "-c", site.write(site.text(name).replace(good, bad)))
    assert result.returncode == 1
    assert re.search(rf"config:\d+: .*{message}", result.stderr)
    assert "5ec2e7" not in result.stderr


@pytest.mark.parametrize(("first", "second"), [(False, False), (False, True), (True, False), (True, True)])
def test_a_check_lets_only_readers_share_a_file(site, first, second):
    (link := site.disks[0].with_name("link")).symlink_to(site.disks[0])
    calls = [
        {"method": "bdev_aio_create", "params": {"name": name, "filename": str(path), "readonly": readonly}}
        for name, path, readonly in [("A", site.disks[0], first), ("B", link, second)]
    ]
    found = problems(site, json.dumps({"subsystems": [{"subsystem": "bdev", "config": calls}]}))
    assert ["in use by bdev A" in each for each in found] == ([] if first and second else [True])


def test_a_check_follows_the_targets_own_rules(site):
    disk = {"method": "bdev_aio_create", "params": {"name": "a", "filename": str(site.disks[0])}}
    far = {"name": "Far", "subnqn": NQN, "reconnect_delay_sec": 1, **listen_address(site.address)}
    calls = [disk, {"method": "bdev_aio_delete", "params": {"name": "a"}}, disk, disk]
    calls.append({"method": "bdev_nvme_attach_controller", "params": far})
    twice, no_timeout = problems(site, json.dumps({"subsystems": [{"subsystem": "bdev", "config": calls}]}))
    assert "entry 4" in twice
    assert "reconnect_delay_sec" in no_timeout


def test_a_ceph_key_is_neither_printed_nor_taken_into_a_state(site):
    call = {"method": "bdev_rbd_register_cluster", "params": {"name": "c", "config_param": {"key": "5ec2e7"}}}
    path = site.write(json.dumps({"subsystems": [{"subsystem": "bdev", "config": [call]}]}))
    with_state = ["-r", site.daemon.socket_path, "--state-dir", site.daemon.directory / "state", "-c"]
    for flags, message in (["--print-config"], "never printed"), (with_state, "cannot keep"):
        result = run_daemon(*flags, path)
        assert (result.returncode, result.stdout) == (1, "")
        assert message in result.stderr
        assert "5ec2e7" not in result.stderr


@pytest.mark.parametrize("loader", ["-c", "load_config"])
def test_stacks_may_come_before_their_bases_as_spdk_saves_them(site, loader):
    calls = [
        ("bdev_set_qos_limit", {"name": "R", "rw_ios_per_sec": 1000}),
        ("construct_raid_bdev", {"name": "R", "raid_level": 0, "strip_size": 4, "base_bdevs": ["P", "Ap1"]}),
        ("bdev_passthru_create", {"name": "P", "base_bdev_name": "EE_Ap0"}),
        ("bdev_error_create", {"base_name": "Ap0"}),
        ("bdev_split_create", {"base_bdev": "A", "split_count": 2, "split_size_mb": 0}),
        ("bdev_null_create", {"name": "A", "num_blocks": 64, "block_size": 512}),
    ]
    config = [{"method": method, "params": params} for method, params in calls]
    text = json.dumps({"subsystems": [{"subsystem": "bdev", "config": config}]})
    if loader == "-c":
        site.start(text)
    else:
        site.daemon.start()
        site.daemon.rpc_py("load_config", stdin=text)
    [raid] = site.daemon.rpc("bdev_get_bdevs", name="R")
    assert (raid["num_blocks"], raid["assigned_rate_limits"]["rw_ios_per_sec"]) == (64, 1000)
