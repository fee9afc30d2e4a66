"""No key, and nothing that is derived from one, is in a core dump."""

import base64
import hmac
import json
import os
from functools import reduce
from operator import xor

import pytest

import chap
from core_dump import dump, gdb
from declared import text_of
from encryption import add_crypto, disk_key, give_key, halves
from jsonrpc import RpcError
from keys import add_key, dhchap_key, expand_label, parse, retained_psk, tls_key, tls_psk
from target import NQN, OTHER_NQN
from volumes import Disk

pytest_plugins = ["tunnels"]
pytestmark = pytest.mark.once

KEY, CTRLR_KEY, PSK = dhchap_key(1, 1), dhchap_key(2, 0, 64), tls_key(3)
PIECE = 12
EMPTY = bytes(4096)


def forms(name, secret):
    """As it is, as text, and as HMAC pads it."""
    return {
        name: secret,
        f"{name} in hex": secret.hex().encode(),
        f"{name} in base64": base64.b64encode(secret),
        f"{name}, inner pad": bytes(byte ^ 0x36 for byte in secret),
        f"{name}, outer pad": bytes(byte ^ 0x5C for byte in secret),
    }


def derived_from_keys(hostnqn, subnqn):
    secrets = {
        "host key": parse(KEY)[1],
        "transformed host key": hmac.digest(parse(KEY)[1], f"{hostnqn}NVMe-over-Fabrics".encode(), "sha256"),
        "controller key": parse(CTRLR_KEY)[1],
        "configured PSK": parse(PSK)[1],
        "retained PSK": retained_psk(PSK, hostnqn),
    }
    for version in (0, 1):
        psk = secrets[f"PSK {version}"] = tls_psk(PSK, hostnqn, subnqn, version)[1]
        secrets[f"early secret {version}"] = hmac.digest(bytes(32), psk, "sha256")
    return secrets


def session_secrets(key_log):
    lines = [line.split() for line in key_log.read_text().splitlines() if not line.startswith("#")]
    secrets = {name: bytes.fromhex(secret) for name, _, secret in lines}
    assert "SERVER_TRAFFIC_SECRET_0" in secrets
    return secrets | {f"key of {n}": expand_label("sha256", s, "key", "", 16) for n, s in secrets.items()}


def found_in(core, texts):
    """By pieces, since free() overwrites the start of a block and a register holds only a part."""
    with core.open("rb") as file:  # nearly all of it is zeroes
        content = b"".join(page for page in iter(lambda: file.read(len(EMPTY)), b"") if page != EMPTY)
    assert NQN.encode() in content, "the dump lacks the ordinary heap"
    return [
        name
        for name, text in texts.items()
        if any(text[at : at + PIECE] in content for at in (0, len(text) // 2 - 4, len(text) - PIECE))
    ]


def in_every_form(secrets):
    return {form: text for name, secret in secrets.items() for form, text in forms(name, secret).items()}


def test_neither_end_of_an_authenticated_tls_connection_dumps_a_key(chain, attach_securely, tmp_path):
    back, host, address = chain.back, chain.back.host, chain.back.new_address()
    names = {"psk": PSK, "dhchap_key": KEY, "dhchap_ctrlr_key": CTRLR_KEY}
    for role, key in names.items():
        add_key(chain.front, role, key)
        names[role] = add_key(back, role, key)
    back.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=False)
    back.rpc("nvmf_subsystem_add_host", nqn=NQN, host=host.nqn, **names)
    back.add_listener(NQN, address, secure_channel=True)
    chain.attach(address, hostnqn=host.nqn, **names)
    chain.workload().run(2)

    back.add_subsystem(OTHER_NQN, allow_any_host=False)
    back.rpc("nvmf_subsystem_add_host", nqn=OTHER_NQN, host=host.nqn, psk="psk")
    back.add_listener(OTHER_NQN, address, secure_channel=True)
    attach_securely(host, address, OTHER_NQN, PSK, options=["-keylogfile", tmp_path / "log"]).identify()
    assert chap.attach(host, back.address, NQN, KEY, CTRLR_KEY)
    chap.Transaction(chap.connect(host, back.address, NQN).admin, host.nqn, NQN, KEY)  # left unfinished

    secrets = derived_from_keys(host.nqn, NQN) | session_secrets(tmp_path / "log")
    secrets["other PSK"] = tls_psk(PSK, host.nqn, OTHER_NQN, 1)[1]
    for target in (back, chain.front):
        program, core = os.readlink(f"/proc/{target.daemon.pid}/exe"), dump(target.daemon.pid, tmp_path)
        assert found_in(core, in_every_form(secrets)) == []
        assert " main " in gdb(program, core, "-ex", "thread apply all backtrace")
        core.unlink()


def test_a_generated_key_is_in_no_dump_state_reply_or_log(kept_target, state, tunnel, tmp_path):
    target, host = kept_target, kept_target.host
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=host.nqn, dhchap_key=add_key(target, "host", KEY))
    queue = chap.connect(host, target.address, NQN).admin
    transaction = chap.Transaction(queue, host.nqn, NQN, KEY, concatenation=chap.NEW_PSK)
    assert transaction.finish()
    identity, psk = transaction.generated_psk()
    assert tunnel(host, target.address, identity, psk).connect(host.connect_command(NQN)).status == 0

    texts = in_every_form(
        {"session key": transaction.session_key, "secret": transaction.generated_secret(), "PSK": psk}
    )
    assert found_in(dump(target.daemon.pid, tmp_path), texts) == []
    replies = [target.rpc("nvmf_subsystem_get_qpairs", nqn=NQN), target.rpc("keyring_get_keys")]
    written = tmp_path / "written"
    written.write_text(json.dumps(replies) + target.daemon.log + (state / "state.json").read_text())
    assert found_in(written, texts) == []


def test_a_key_that_was_sent_by_mistake_is_not_kept(target, tmp_path):
    hosts = [{"nqn": target.host.nqn, "dhchap": {"key": KEY}}]
    nvmet = tmp_path / "nvmet.json"
    subsystems = [{"nqn": "keyed", "allowed_hosts": [target.host.nqn]}]
    nvmet.write_text(json.dumps({"hosts": hosts, "ports": [], "subsystems": subsystems}))
    assert "files of their own" in target.daemon.rpc_py("load_config", "-j", nvmet, check=False).stderr
    for method, params in [
        ("keyring_file_add_key", {"name": "key", "path": PSK}),
        ("nvmf_subsystem_add_host", {"nqn": NQN, "host": target.host.nqn, "dhchap_key": CTRLR_KEY}),
    ]:
        with pytest.raises(RpcError):
            target.rpc(method, **params)
    target.rpc("keyring_get_keys")
    texts = {key[:10]: key.split(":")[2].encode() for key in (KEY, CTRLR_KEY, PSK)}
    upload, at = base64.b64encode(nvmet.read_bytes()), nvmet.read_text().index(KEY) * 4 // 3
    assert found_in(dump(target.daemon.pid, tmp_path), texts | {"upload": upload[at + 16 : at + 72]}) == []


def last_round_key(key):
    """Of AES-128. It is in the schedules for both directions, and gives the key away."""

    def times(a, b):
        return reduce(xor, (a << bit for bit in range(8) if b >> bit & 1), 0)

    def reduced(value):
        for bit in range(14, 7, -1):
            value ^= (value >> bit & 1) * (0x11B << bit - 8)
        return value

    def substitute(byte):
        inverse = next((each for each in range(256) if reduced(times(byte, each)) == 1), 0)
        spread = times(inverse, 0x1F)
        return (spread ^ spread >> 8 ^ 0x63) & 0xFF

    key = list(key)
    for number in range(10):
        word = [substitute(byte) for byte in key[13:] + key[12:13]]
        word[0] ^= reduced(1 << number)
        for at in range(16):
            key[at] ^= word[at] if at < 4 else key[at - 4]
    return bytes(key)


def test_no_key_of_a_crypto_bdev_is_in_a_dump(make_target, make_daemon, tmp_path):
    fips_197 = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")
    assert last_round_key(fips_197).hex() == "d014f9a8c9ee2589e13f0cc8b6630ca6"
    keys = {way: disk_key(way, 32) for way in ("in a configuration", "in the keyring", "in a call")}
    config = tmp_path / "weft.json"
    config.write_text(
        text_of([("accel_crypto_key_create", {"name": "0", **halves(keys["in a configuration"])})])
    )
    target = make_target(make_daemon("-c", config))
    source = add_key(target, "disk", keys["in the keyring"].hex())
    target.rpc("accel_crypto_key_create", name="1", cipher="AES_XTS", keyring_key=source)
    for number, kind in enumerate(("malloc", "aio", "aio")):
        if number == 2:
            give_key(target, keys["in a call"], "2")
        namespace = target.export(add_crypto(target, target.add_bdev(kind), f"safe{number}", str(number)))
        disk = Disk(target.attach(), namespace)
        disk.write(0, b"what a host wrote, in the clear." * 128)
        assert disk.read(0, 512).startswith(b"what a host")
        assert disk.read(4096, 4096) == EMPTY  # so that no register has the text
    target.daemon.rpc("accel_crypto_key_create", name="3", **halves(keys["in a call"]))

    keys["that was loaded"] = disk_key(0, 32)
    loaded = "accel_crypto_key_create", {"name": "4", **halves(keys["that was loaded"])}
    target.daemon.rpc_py("load_config", stdin=text_of([loaded]))

    texts = {"data": b"what a host wrote, in the clear."}
    for way, key in keys.items():
        for name, half in (f"key {way}", key[:16]), (f"key2 {way}", key[16:]):
            texts |= forms(name, half) | {f"schedule of {name}": last_round_key(half)}
    assert not found_in(dump(target.daemon.pid, tmp_path), texts)
