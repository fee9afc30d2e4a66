"""Well-formed inputs for the fuzzers that read text, and the words of their dictionaries."""

import base64
import json
import re
import zlib
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from weft_rpc.schema import Field, Schema

ROOT = Path(__file__).resolve().parents[2]
UUID = "2b6f0cc9-04d1-4f5e-9a3c-7e1d85b0a642"
NQN = "nqn.2016-06.com.example:disk"
ZERO_KEY = base64.b64encode(bytes(32) + zlib.crc32(bytes(32)).to_bytes(4, "little")).decode()
ADDRESS = {"trtype": "tcp", "traddr": "192.0.2.1", "trsvcid": "4420"}
NAMES = {"nqn": NQN, "host": NQN, "name": "b", "bdev_name": "a", "nsid": 2} | ADDRESS
JSON_WORDS = [
    *("true", "false", "null", "[]", "{}", '""', "-0", "1e3", "2.50E+1", "1e-400", "18446744073709551615"),
    *("4294967296", "-2147483648", r"\u0000", r"\ud83d\ude00", r"\u00e9", r"\"", "\u00e9", "\U0001f600"),
]
TEXTS = [
    f"trtype:TCP adrfam:IPv4 traddr:192.0.2.1 trsvcid:4420 subnqn:{NQN} ns:1",
    f"trtype=RDMA traddr=[2001:db8::1] trsvcid=4420 hostnqn={NQN} hostaddr=fe80::1%1 hostsvcid=5000",
    f"trtype:tcp traddr:fe80:1111:2222:3333:4444:5555:6666:7777%12 trsvcid:65535 subnqn:{NQN:x<223}",
    "trtype:PCIe traddr:0000:01:00.0",
    *(f"{kind}-1:01:{ZERO_KEY}:" for kind in ("DHHC", "NVMeTLSkey")),
    f"NVMe1R01 {NQN} {NQN} {ZERO_KEY}",
    f"nqn.2014-08.org.nvmexpress:uuid:{UUID}",
    *(
        NQN,
        UUID,
        "192.0.2.1",
        "::ffff:192.0.2.1",
        "4420",
        "0x3,ffffffff",
        "[0, 1,8-11,1023]",
        "\u202e\U0001f600\n",
    ),
]
COMMAND_LINES = [
    "-m 0x3 -r socket -c file --main-core 1 -L rpc -s 2G",
    "--lcores 0,1@4,(5-7)@(10-12) --no-huge --env-context=-m\t512\t--no-huge\tx --iova-mode pa",
    "-A 0000:01:00.0 --pci-blocked 02.00.0 --no-pci --wait-for-rpc --silence-noticelog",
]
CONFIG_FILES = ["examples/*.json", "test/e2e/fixtures/*.json", "test/e2e/fixtures/*.conf"]
MORE_INI = f"""[Transport]\nType RDMA\nNoSRQ Yes\n[Split]\nSplit a 2 1\n[Passthru]\nPT ap0 b ; /* */ //
[RAID1]\nName c\nRaidLevel 0\nStripSize 4\nNumDevices 2\nDevices b \\\n ap1\n[URING]\nURING /a 'b c'
[Nvme]\nTransportId "{TEXTS[0]}" d\nHostNQN {NQN}\n[Subsystem1]\nNQN {NQN}\nListen RDMA [::1]
"""
RARER_INI = f"""[Pmem]\nBlk /a Pmem0\n[crypto]\nCRY c d e\n[Ceph]\nCeph p i 4096\n[BdevError]\nBdevError Ceph0
[QoS]\nLimit_IOPS Ceph0 20000\nLimit_Read_BPS Ceph0 30\n[Transport]\nType TCP\nType FC
[Nvme]\nBDF 0000:01:00.0 n\nResetControllerOnTimeout Yes\nNvmeTimeoutValue 9
[Subsystem1]\nNQN {NQN}\nMode Direct\nNVMe 0000:01:00.0\nNamespace EE_Ceph0
"""
IDENTITY = {"firmware": "1", "version": "1.2.1", "qid_max": "2", "ieee_oui": "0x0a0b0c", "vendor_id": "0x1"}
MORE_NVMET = {
    "discovery": {"nqn": "unique"},
    "hosts": [{"nqn": "host", "dhchap": {"key": "a"}}],
    "ports": [
        {
            "portid": 1,
            "addr": ADDRESS | {"traddr": "::", "treq": "not required"},
            "param": {"mdts": "6", "pi_enable": "1"},
            "ana_groups": [{"grpid": 2, "ana": {"state": "change"}}],
            "referrals": [{"enable": 1, "addr": ADDRESS | {"portid": "2"}}],
            "subsystems": [NQN],
        },
        {"portid": 2, "addr": {"trtype": "loop"}, "subsystems": ["drive"]},
    ],
    "subsystems": [
        {
            "nqn": NQN,
            "attr": IDENTITY,
            "namespaces": [{"nsid": 1, "enable": 1, "device": {"path": "/a"}, "resv": {"enable": "0"}}],
        },
        {"nqn": "drive", "passthru": [{"device": {"path": "/b"}}]},
    ],
}
SESSION = f"""nvmf_create_transport {{"trtype":"tcp","max_io_size":131072,"masked_oncs":["nvmcmps"]}}
bdev_null_create {{"name":"a","num_blocks":2048,"block_size":512}}
bdev_null_resize {{"name":"a","new_size":2}}
bdev_delay_create {{"base_bdev_name":"a","name":"b","avg_read_latency":1,"p99_read_latency":2,\
"avg_write_latency":1,"p99_write_latency":2}}
bdev_error_create {{"base_name":"b"}}
nvmf_create_subsystem {{"nqn":"{NQN}","serial_number":"1","max_namespaces":4,"ana_reporting":true}}
nvmf_subsystem_add_ns {{"nqn":"{NQN}","namespace":{{"bdev_name":"EE_b","nsid":2,"uuid":"{UUID}",\
"no_auto_visible":true}}}}
nvmf_subsystem_add_host {{"nqn":"{NQN}","host":"{NQN}"}}
nvmf_subsystem_add_listener {{"nqn":"{NQN}","listen_address":{json.dumps(ADDRESS)}}}
"""
ARRAY_CALLS = """bdev_null_create {"name":"c","num_blocks":4096,"block_size":512}
bdev_raid_create {"name":"r","raid_level":%s,"base_bdevs":["c","d"]}
bdev_null_create {"name":"d","num_blocks":4096,"block_size":512}
bdev_raid_remove_base_bdev {"name":"c"}
bdev_raid_add_base_bdev {"raid_bdev":"r","base_bdev":"c"}
"""
ARRAY_LEVELS = ['"1"', '"1","superblock":true', '"0","strip_size_kb":4']
DISCOVERY = {"nqn": "nqn.2014-08.org.nvmexpress.discovery"}
SCOPE = {"discovery_scope": "a", "port_id": 1, "treq": ["not_required"]}
DISCOVERY_CALLS = [
    ("nvmf_subsystem_add_listener", DISCOVERY | SCOPE | {"listen_address": ADDRESS, "discovery_nqn": "b"}),
    ("nvmf_subsystem_add_host", DISCOVERY | {"host": NQN}),
    ("nvmf_discovery_add_referral", SCOPE | {"address": ADDRESS}),
    ("nvmf_delete_subsystem", DISCOVERY),
    ("nvmf_create_subsystem", DISCOVERY),
    ("nvmf_set_discovery", {"disabled": False}),
]


def _value(field: Field) -> Any:
    if field.type == "object":
        return _params(field.members)
    if field.choices:
        return list(field.choices) if field.type == "flags" else next(iter(field.choices))
    if field.default is not None or field.name in NAMES:
        return NAMES.get(field.name, field.default)
    samples = {"bool": True, "string": "name", "strings": ["a"], "uuid": UUID, "hex": "a5" * field.bytes}
    samples["map"] = {"a": "b"}
    return samples.get(field.type, max(field.min, 1))


def _params(fields: list[Field]) -> dict[str, Any]:
    return {field.name: _value(field) for field in fields if field.required or not field.unsupported}


def _calls() -> list[dict[str, Any]]:
    return [{"method": method.name, "params": _params(method.params)} for method in Schema().methods]


def _field_words(fields: list[Field]) -> Iterator[str]:
    for field in fields:
        yield from (f'"{name}":{json.dumps(_value(field))},' for name in (field.name, *field.aliases))
        yield from field.choices
        yield from _field_words(field.members)


def inputs(fuzzer: str) -> list[str]:
    if fuzzer == "rpc":
        requests = [{"jsonrpc": "2.0", "id": 1} | call for call in _calls()]
        batch = [{"id": "\u00e9\U0001f600", "method": "rpc_get_methods"}, {"method": "spdk_get_version"}, 1]
        return ["\t" + json.dumps(message, separators=(",", ":")) for message in [*requests, batch]]
    if fuzzer == "config":
        files = [{"subsystems": [{"subsystem": "nvmf", "config": [call, [call]]}]} for call in _calls()[:8]]
        paths = sorted(path for pattern in CONFIG_FILES for path in ROOT.glob(pattern))
        examples = [path.read_text(encoding="utf-8") for path in paths]
        more = [MORE_INI, RARER_INI, json.dumps(MORE_NVMET)]
        return ["\ufeff" + json.dumps(file, indent=0) for file in files] + examples + more
    if fuzzer == "methods":
        lines = [f"{call['method']} {json.dumps(call['params'])}\n" for call in _calls()]
        steps = accumulate(f"{method} {json.dumps(params)}\n" for method, params in DISCOVERY_CALLS)
        return [SESSION + rest for rest in [*lines, *steps, *(ARRAY_CALLS % level for level in ARRAY_LEVELS)]]
    if fuzzer == "command_line":
        return [line.replace(" ", "\0") for line in COMMAND_LINES]
    return TEXTS if fuzzer == "text" else []


def words(fuzzer: str) -> list[str]:
    if fuzzer in ("rpc", "config", "methods"):
        methods = Schema().methods
        names = [name for method in methods for name in (method.name, *method.aliases)]
        return [*JSON_WORDS, *names, *(word for method in methods for word in _field_words(method.params))]
    if fuzzer == "command_line":
        flags = (ROOT / "app/nvmf_tgt/options.c").read_text(encoding="utf-8")
        return [f"\0--{name}\0" for name in re.findall(r'\t\{ "([a-z-]+)"', flags)]
    return [word for text in inputs(fuzzer) for word in text.split()]
