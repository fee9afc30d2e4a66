"""Saving a configuration, and loading it with --json and with rpc.py."""

import base64
import json
import os
import socket

import pytest

from daemon import ROOT
from jsonrpc import RpcError

NQN = "nqn.2016-06.io.spdk:cnode1"
READER = "framework_get_config_calls"
EXAMPLES = ROOT / "examples"


def call(method, **params):
    return {"method": method, "params": params}


def null_disk(name, **params):
    return call("bdev_null_create", **{"name": name, "num_blocks": 8, "block_size": 512} | params)


def document(**sections):
    subsystems = [{"subsystem": name, "config": config} for name, config in sections.items()]
    return json.dumps({"subsystems": subsystems}, indent=2)


def given_file(make_daemon, text, *args):
    """A daemon that has not been started, and will load `text`."""
    daemon = make_daemon(start=False)
    path = daemon.directory / "config.json"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    daemon.args = ("--json", path, *args)
    return daemon


def bdev_names(daemon):
    return [bdev["name"] for bdev in daemon.rpc("bdev_get_bdevs")]


def snapshot(daemon):
    return [daemon.rpc(query) for query in ("bdev_get_bdevs", "nvmf_get_transports", "nvmf_get_subsystems")]


@pytest.fixture
def elaborate(make_daemon):
    """A target with something other than the default wherever that is possible."""
    daemon = make_daemon("--wait-for-rpc")
    disk = daemon.directory / "dísk"
    disk.write_bytes(bytes(1 << 20))
    port = daemon.free_port()
    daemon.rpc_py(
        stdin=f"""
        nvmf_set_config -d transport,svcid
        nvmf_set_max_subsystems -x 7
        nvmf_set_crdt -t1 1 -t3 3
        framework_start_init
        nvmf_create_transport -t tcp -q 32 -m 4 -c 8192 -i 65536 -a 64 -o -y 2 --kas 5 --masked-oncs nvmcmps
        bdev_malloc_create 1 512
        bdev_malloc_create 1 512 -p 4096 -o 16
        bdev_malloc_delete Malloc0
        bdev_null_create 'nüll "0"' 1 4096
        bdev_null_resize 'nüll "0"' 9
        bdev_aio_create {disk} file 4096 -r --fallocate
        nvmf_create_subsystem {NQN} -s SN1 -d Model -m 9 -i 5 -I 50 --dmrsl 8 --wzsl 2
        nvmf_create_subsystem {NQN}b -a
        nvmf_subsystem_add_host {NQN} {NQN}host
        nvmf_subsystem_add_ns {NQN} Malloc1 -n 9 -e 0011223344556677 -g 00112233445566778899aabbccddeeff
        nvmf_subsystem_add_ns {NQN} file -u 2b6f0cc9-04d1-4f5e-9a3c-7e1d85b0a642
        nvmf_subsystem_add_ns {NQN}b 'nüll "0"'
        nvmf_subsystem_add_listener {NQN} -t tcp -a 127.0.0.1 -s {port}
        nvmf_subsystem_add_listener discovery -t tcp -a 127.0.0.1 -s {port}
        nvmf_subsystem_allow_any_host discovery --no-allow-any-host
        nvmf_subsystem_add_host discovery {NQN}host
        """
    )
    return daemon


@pytest.mark.parametrize("loader", ["--json", "load_config"])
def test_save_load_save_is_identical(elaborate, loader):
    saved, before = elaborate.rpc_py("save_config").stdout, snapshot(elaborate)
    path = elaborate.directory / "saved.json"
    path.write_text(saved)
    if loader == "--json":
        elaborate.restart("--json", path)
    else:
        elaborate.restart("--wait-for-rpc")
        assert elaborate.rpc_py("load_config", "-j", path).stderr == ""
    assert snapshot(elaborate) == before
    assert elaborate.rpc_py("save_config").stdout == saved
    assert json.loads(saved)["subsystems"][3]["config"][:3] == [
        call("nvmf_set_config", discovery_filters=["transport", "svcid"]),
        call("nvmf_set_max_subsystems", max_subsystems=7),
        call("nvmf_set_crdt", crdt1=1, crdt2=0, crdt3=3),
    ]


def test_a_running_target_skips_start_up_settings_and_says_so(elaborate):
    saved, before = elaborate.rpc_py("save_config").stdout, snapshot(elaborate)
    elaborate.restart()
    elaborate.rpc("framework_start_init")
    assert "skipped nvmf_set_config" in elaborate.rpc_py("load_config", stdin=saved).stderr
    assert snapshot(elaborate) == before


def test_one_section_is_saved_and_loaded(elaborate):
    saved, before = elaborate.rpc_py("save_subsystem_config", "-n", "bdev").stdout, bdev_names(elaborate)
    assert json.loads(elaborate.rpc_py("save_config", "-s", "bdev").stdout) == {
        "subsystems": [
            *({"subsystem": name, "config": []} for name in ("sock", "keyring")),
            json.loads(saved),
        ]
    }
    assert elaborate.rpc_py("save_config", "-s", "nvmf").stdout == elaborate.rpc_py("save_config").stdout
    elaborate.restart()
    elaborate.rpc("framework_start_init")
    elaborate.rpc_py("load_subsystem_config", stdin=saved)
    assert bdev_names(elaborate) == before


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.json")))
def test_the_examples_load(make_daemon, name):
    host = make_daemon(start=False)
    port, disk = host.free_port(), host.directory / "disk"
    disk.write_bytes(bytes(1 << 20))
    text = (EXAMPLES / name).read_text().replace('"4420"', f'"{port}"')
    daemon = given_file(make_daemon, text.replace("/var/lib/weft/disk0.img", str(disk)))
    daemon.start()
    assert len(daemon.rpc("nvmf_get_subsystems", nqn=NQN)[0]["namespaces"]) == 1
    socket.create_connection(("127.0.0.1", port)).close()


def spdk_style():
    """Has every setter that an untuned SPDK saves, a batch, and sections for other front ends."""
    sock = {"recv_buf_size": 2097152, "enable_recv_pipe": True, "tls_version": 0, "enable_ktls": False}
    digests = {"dhchap_digests": ["sha256", "sha384", "sha512"], "dhchap_dhgroups": ["null", "ffdhe2048"]}
    metadata = {"md_size": 0, "dif_type": 0, "dif_is_head_of_md": False, "dif_pi_format": 0}
    return document(
        scheduler=[call("framework_set_scheduler", name="static")],
        keyring=[],
        iobuf=[call("iobuf_set_options", small_pool_count=8192, large_bufsize=135168, enable_numa=False)],
        sock=[
            call("sock_set_default_impl", impl_name="posix"),
            call("sock_impl_set_options", impl_name="ssl", **sock),
            call("sock_impl_set_options", impl_name="posix", **sock),
        ],
        vmd=None,
        accel=[call("accel_set_options", small_cache_size=128, task_count=2048)],
        bdev=[
            call("bdev_set_options", bdev_io_pool_size=65535, bdev_auto_examine=True),
            call("bdev_raid_set_options", process_window_size_kb=1024),
            call("bdev_iscsi_set_options", timeout_sec=30),
            call("bdev_nvme_set_options", bdev_retry_count=-1, multipath_opts={"min_io": 1}, **digests),
            call("bdev_nvme_set_hotplug", period_us=100000, enable=False),
            [null_disk("a", **metadata), null_disk("b")],
            {"method": "bdev_wait_for_examine"},
        ],
        iscsi=[call("iscsi_set_options", max_sessions=128)],
        nvmf=[
            call(
                "nvmf_set_config",
                discovery_filter="match_any",
                admin_cmd_passthru={"identify_ctrlr": False},
                dup_host_policy="allow",
                **digests,
            ),
            call("nvmf_set_max_subsystems", max_subsystems=1024),
            call("nvmf_set_crdt", crdt1=0, crdt2=0, crdt3=0),
            call("nvmf_create_subsystem", nqn=NQN, ana_reporting=False, passthrough=False, enable_nssr=False),
        ],
    )


def test_a_file_in_spdks_style_loads_both_ways(make_daemon):
    started = given_file(make_daemon, b"\xef\xbb\xbf" + spdk_style().replace("\n", "\r\n").encode())
    started.start()
    started.wait_for_log("skipped iscsi_set_options")
    waiting = make_daemon("--wait-for-rpc")
    assert "skipped iscsi_set_options" in waiting.rpc_py("load_config", stdin=spdk_style()).stderr
    for daemon in started, waiting:
        assert bdev_names(daemon) == ["a", "b"]
        assert daemon.rpc("nvmf_get_subsystems")[1]["nqn"] == NQN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "config.json is empty"),
        ('{\n  "subsystems": [],\n}', "config.json:3:1: expected a name in double quotes but found '}'"),
        ('{"subsystems": [', "config.json:1:17: the file ends before its JSON does"),
        ('{"subsystems": []}\n{}', "config.json:2:1: there is text after the JSON"),
        ("Nvmf\n", "config.json:1:1: 'Nvmf' is not a JSON value"),
        ('{"sections": []}', 'no field "sections": the fields are subsystems'),
        ("{}", "subsystems is required"),
        ('{"subsystems": {}}', "subsystems must be an array"),
        ('{"subsystems": [\n{"config": []}]}', "config.json:2: in a section: subsystem is required"),
        (document(bdev={}), "config must be an array"),
        (document(bdev=[[[]]]), "bdev entry 1: expected an object"),
        (
            document(bdev=[{"method": "bdev_nul_create"}]),
            'config.json:6: bdev entry 1: weft has no method "bdev_nul',
        ),
        (
            document(bdev=[null_disk("a", md_size=8)]),
            "config.json:6: bdev entry 1: bdev_null_create: md_size",
        ),
        (document(bdev=[null_disk("a"), null_disk("a")]), "config.json:14: bdev entry 2: bdev_null_create: "),
        (document(nvmf=[call("framework_wait_init")]), "a file cannot call this"),
        (document(nvmf=[call(READER)]), "only a client of the socket can call this"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_file_is_named_with_the_place_and_the_cause(make_daemon, text, message):
    daemon = given_file(make_daemon, text)
    daemon.spawn()
    assert daemon.wait() == 1
    assert message in daemon.log
    assert sorted(os.listdir(daemon.directory)) == ["config.json", "log"]


@pytest.mark.parametrize(
    ("path", "cause"), [("/no/such", "No such file"), ("/dev/zero", "longer than 128 MiB")]
)
def test_an_unreadable_file_is_explained(make_daemon, path, cause):
    daemon = make_daemon("--json", path, start=False)
    daemon.spawn()
    assert daemon.wait() == 1
    assert path in daemon.log
    assert cause in daemon.log


@pytest.mark.parametrize(
    ("text", "message", "loaded"),
    [
        ('{"subsystems": [,]}', "standard input:1:17: expected a value but found ','", []),
        ('{"subsystems": [], "subsystems": []}', "given twice", []),
        ("[]", "standard input is not a configuration as save_config writes it", []),
        (document(bdev=[null_disk("a"), 5]), "standard input:3: bdev entry 2: expected an object", []),
        (
            document(bdev=[null_disk("a"), call("bdev_x")]),
            ':14: bdev entry 2: weft has no method "bdev_x"',
            [],
        ),
        (
            document(bdev=[null_disk("a"), null_disk("b", md_size=8)]),
            ":14: bdev entry 2: bdev_null_create: md_size",
            [],
        ),
        ("", "standard input is empty", []),
        (
            document(bdev=[null_disk("a")] * 2 + [null_disk("b")]),
            "standard input:14: bdev entry 2: bdev_null_create failed",
            ["a"],
        ),
    ],
    ids=range(8),
)
def test_load_config_names_the_place_and_the_cause(daemon, text, message, loaded):
    result = daemon.rpc_py("load_config", stdin=text, check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert bdev_names(daemon) == loaded


def test_load_config_takes_more_than_one_request_or_reply_holds(daemon):
    names = [f"{number:ü>100}" for number in range(3000)]
    text = document(bdev=list(map(null_disk, names)))
    result = daemon.rpc_py("-v", "load_config", stdin=text)
    assert len(text) > 2 << 20
    assert '"more":true' in result.stderr
    assert result.stderr.isascii()
    assert bdev_names(daemon) == names


@pytest.mark.once
def test_load_config_has_the_limits_of_a_file(daemon):
    result = daemon.rpc_py("load_config", "-j", "/dev/zero", check=False)
    assert "/dev/zero is longer than 128 MiB" in result.stderr
    warnings = daemon.rpc_py(
        "load_config", stdin=document(iscsi=[call("\x1b[2J")] * 1002)
    ).stderr.splitlines()
    assert warnings[999].endswith(r'skipped \x1b[2J, as weft has no section "iscsi"')
    assert warnings[1000:] == ["warning: and 2 more"]


def test_load_config_needs_only_the_sections_and_the_files_methods_to_be_allowed(make_daemon):
    queries = "spdk_get_version,rpc_get_methods,bdev_get_bdevs"
    daemon = make_daemon(
        "--rpcs-allowed", f"{queries},get_subsystems,bdev_null_create,construct_nvmf_subsystem"
    )
    forbidden = call("bdev_malloc_create", num_blocks=8, block_size=512)
    for text in (
        document(bdev=[null_disk("a"), forbidden]),
        "[Malloc]\nNumberOfLuns 1\nLunSizeInMB 1\n[Null]\nDev a 1",
    ):
        refusal = daemon.rpc_py("load_config", stdin=text, check=False).stderr
        assert "bdev_malloc_create is not in this target's --rpcs-allowed list; nothing was loaded" in refusal
    assert bdev_names(daemon) == []
    text = document(
        accel=[call("accel_set_options", task_count=2048)],
        bdev=[null_disk("a")],
        nvmf=[call("construct_nvmf_subsystem", nqn=NQN, namespaces=[{"bdev_name": "a"}])],
    )
    assert "skipped accel_set_options" in daemon.rpc_py("load_config", stdin=text).stderr
    assert daemon.rpc("bdev_get_bdevs", name="a")[0]["claimed"]
    daemon.restart("--rpcs-allowed", queries)
    assert f"does not answer {READER}" in daemon.rpc_py("load_config", stdin=text, check=False).stderr


def test_nothing_from_a_file_that_is_sent_reaches_the_log(make_daemon):
    daemon = make_daemon("-L", "all")
    for text in '{"key": AQ5ec2e7}', "[Null]\nDev a 5ec2e7", document(iscsi=[call("5ec2e7")]):
        assert "5ec2e7" in daemon.rpc_py("load_config", stdin=text, check=False).stderr
    daemon.stop()
    assert f"RPC {READER}" in daemon.log
    assert "5ec2e7" not in daemon.log


def test_each_connection_has_its_own_file_and_reading_it_makes_no_call(daemon):
    text = document(bdev=[null_disk("a")]).encode()
    start, end = (base64.b64encode(piece).decode() for piece in (text[:10], text[10:]))
    with daemon.connect_rpc() as first, daemon.connect_rpc() as second:
        first.call(READER, data=start)
        for connection, params, cause in [
            (second, {}, "has no file"),
            (second, {"data": end, "offset": 10}, "offset 10 is not where"),
            (first, {"data": end, "offset": 11}, "offset 11 is not where"),
            *((first, {"data": bad, "offset": 10}, "base64") for bad in ("e30", "e=30", "e 0=", "====")),
        ]:
            with pytest.raises(RpcError, match=cause):
                connection.call(READER, **params)
        second.call(READER, data=start)
        first.call(READER, data=end, offset=10)
        expected = {"line": 6, "place": "bdev entry 1", **null_disk("a")}
        assert first.call(READER) == {"warnings": [], "calls": [expected], "more": False}
        with pytest.raises(RpcError, match="has no file"):
            first.call(READER)
    assert bdev_names(daemon) == []


def test_errors_can_be_passed_over(make_daemon):
    entries = [null_disk("a"), call("bdev_x"), null_disk("a"), null_disk("b", md_size=8), null_disk("c")]
    daemon = given_file(make_daemon, document(bdev=entries), "--json-ignore-init-errors")
    daemon.start()
    assert bdev_names(daemon) == ["a", "c"]
    daemon.wait_for_log("is running")
    assert daemon.log.count("carrying on") == 3


def test_with_wait_for_rpc_the_file_loads_at_start_init(make_daemon):
    daemon = given_file(make_daemon, document(bdev=[null_disk("a")]), "--wait-for-rpc")
    daemon.start()
    daemon.rpc("framework_start_init")
    assert bdev_names(daemon) == ["a"]


def test_a_load_that_fails_at_start_init_ends_the_target(make_daemon):
    daemon = given_file(make_daemon, document(bdev=[null_disk("a")] * 2), "--wait-for-rpc")
    daemon.start()
    with pytest.raises(RpcError, match="bdev entry 2"):
        daemon.rpc("framework_start_init")
    assert daemon.wait() == 1


def test_thousands_of_objects_load_and_save(make_daemon):
    names = [f"disk{number}" for number in range(2000)]
    nvmf = [call("nvmf_create_subsystem", nqn=NQN + name) for name in names]
    nvmf += [call("nvmf_subsystem_add_ns", nqn=NQN + name, namespace={"bdev_name": name}) for name in names]
    daemon = given_file(make_daemon, document(bdev=list(map(null_disk, names)), nvmf=nvmf))
    daemon.start()
    subsystems = daemon.rpc("nvmf_get_subsystems")[1:]
    assert [subsystem["namespaces"][0]["name"] for subsystem in subsystems] == names
    assert len(daemon.rpc("framework_get_config", name="nvmf")) == len(nvmf)
