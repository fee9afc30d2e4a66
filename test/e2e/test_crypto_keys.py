"""The keys of crypto bdevs: giving them, waiting for them, and keeping them secret."""

import json
import re
import subprocess

import pytest

from daemon import BINARY
from declared import FAILS_LAST, TCP, file_disk, listener, namespace, subsystem, text_of
from declared import key as key_call
from encryption import add_crypto, disk_key, encrypted, give_key, halves
from jsonrpc import RpcError
from keys import add_key, dhchap_key, write_key
from nvme import Namespace
from saved_state import crash, refused, wait_for_reason, waiting
from target import MIB, NQN
from volumes import Disk
from waiting import DEADLINE, wait_for_value

KEY, WRONG = disk_key(1), disk_key(2)
DATA = b"plain text, and " * 256


def names(target):
    return [bdev["name"] for bdev in target.rpc("bdev_get_bdevs")]


def keys(target):
    return {key["name"]: key for key in target.rpc("accel_crypto_keys_get")}


def answer(target, method, /, **params):
    with pytest.raises(RpcError) as raised:
        target.rpc(method, **params)
    return raised.value.code, raised.value.message, raised.value.data


def written_disk(target):
    base = target.add_bdev("aio", MIB)
    exported = target.export(add_crypto(target, base))
    Disk(target.attach(), exported).write(0, DATA)
    return lambda: Disk(target.attach(), exported).read(0, len(DATA))


def assert_secret(target, state=None):
    texts = [target.daemon.log, target.daemon.rpc_py("save_config").stdout]
    texts += [json.dumps(target.rpc(query)) for query in ("accel_crypto_keys_get", "framework_get_waiting")]
    texts += [file.read_text("latin-1") for file in (state.rglob("*") if state else ()) if file.is_file()]
    for key in KEY, WRONG:
        for piece in key[:6], key[32:38]:
            assert not any(piece.hex() in text.lower() for text in texts)


def test_keys_are_answered_for_as_by_spdk(target):
    give_key(target, KEY, tweak_mode="SIMPLE_LBA")
    listed = {"name": "dek", "cipher": "AES_XTS", "tweak_mode": "SIMPLE_LBA", "tweak_layout": "software"}
    assert target.rpc("accel_crypto_keys_get", key_name="dek") == [
        listed | {"missing": False, "key_bits": 256}
    ]
    pasted = KEY.hex()
    for method, params, code, message in [
        ("accel_crypto_key_create", {"name": "dek", **halves(KEY)}, -32602, "failed to create DEK, rc -17"),
        ("accel_crypto_keys_get", {"key_name": pasted}, -32602, "key was not found"),
        ("accel_crypto_key_destroy", {"key_name": "other"}, -32602, "No key object found"),
        (
            "bdev_crypto_create",
            {"base_bdev_name": "a", "name": "b", "key_name": pasted},
            -32602,
            "Key was not found",
        ),
        ("bdev_crypto_create", {"base_bdev_name": "a", "name": "b"}, -32603, "No key was found"),
        ("bdev_crypto_delete", {"name": "b"}, -19, "No such device"),
    ]:
        assert answer(target, method, **params)[:2] == (code, message)
    add_crypto(target, target.add_bdev("malloc"))
    refused(target, "bdev safe needs this key", "accel_crypto_key_destroy", key_name="dek")
    target.rpc("bdev_crypto_delete", name="safe")
    assert target.rpc("accel_crypto_key_destroy", key_name="dek") is True
    assert keys(target) == {}
    assert_secret(target)


def test_a_bad_key_is_refused_with_its_cause(target):
    good = halves(KEY)
    no_digits = {"key": None, "key2": None}
    for change, cause in [
        ({"cipher": "AES_CBC"}, "does not support the cipher AES_CBC"),
        ({"cipher": KEY.hex()}, "cipher must be AES_XTS"),
        ({"tweak_mode": "INCR_512_FULL_LBA"}, "does not support the tweak_mode INCR_512_FULL_LBA"),
        ({"key2": None}, "they have 64 and 0"),
        ({"key2": good["key2"][:32]}, "they have 64 and 32"),
        ({"key": good["key"] * 50}, "they have 3200 and 64"),
        ({"key2": good["key"]}, "must differ"),
        ({"key": "0x" + good["key"]}, "key must have only hexadecimal digits"),
        ({"name": "n" * 512}, "from 1 to 511 bytes"),
        ({"keyring_key": "file"}, "either key and key2, or keyring_key"),
        (no_digits, "either key and key2, or keyring_key"),
        (no_digits | {"keyring_key": KEY.hex()}, "keyring_key is not the name of a key"),
        (no_digits | {"keyring_key": add_key(target, "chap", dhchap_key(1))}, "is for hosts"),
    ]:
        code, message, data = answer(target, "accel_crypto_key_create", **{"name": "dek"} | good | change)
        assert (code, message) == (-32602, "failed to create DEK, rc -22")
        assert cause in json.dumps(data)
    assert "1234" not in str(answer(target, "accel_crypto_key_create", name="dek", **good | {"key": 12345}))
    assert keys(target) == {}
    for role in "psk", "dhchap_key":
        params = {"nqn": NQN, "host": target.host.nqn, role: add_key(target, role, KEY.hex())}
        refused(target, "the other kind", "nvmf_subsystem_add_host", **params)
    assert_secret(target)


def test_the_old_form_makes_a_key_that_goes_with_the_bdev(kept_target, state):
    target, base = kept_target, kept_target.add_bdev("aio", MIB)
    old = {"base_bdev_name": base, "name": "safe", "crypto_pmd": "crypto_aesni_mb"}
    code, message, data = answer(target, "bdev_crypto_create", **old, key=KEY[:16].hex())
    assert (code, message) == (-32603, "No key was found")
    assert "AES_CBC" in str(data)
    assert target.rpc("construct_crypto_bdev", **old, **halves(KEY)) == "safe"
    Disk(target.attach(), target.export("safe")).write(0, DATA)
    assert target.file_of(base).read_bytes().startswith(encrypted(KEY, DATA))
    refused(target, "in use", "bdev_crypto_create", **old | {"name": "second"}, **halves(KEY))
    assert list(keys(target)) == ["safe_AES_XTS"]
    crash(target)
    give_key(target, KEY, "safe_AES_XTS")
    assert "safe" in names(target)
    assert_secret(target, state)
    target.rpc("delete_crypto_bdev", name="safe")
    assert keys(target) == {}


@pytest.mark.parametrize("fixture", ["target", "kept_target"])
def test_a_base_may_come_later(request, fixture):
    target = request.getfixturevalue(fixture)
    give_key(target, KEY)
    add_crypto(target, "inner", "outer")
    add_crypto(target, "late", "inner")
    add_crypto(target, "never", "unwanted")
    assert (names(target), waiting(target)) == ([], ["bdev_crypto_create"] * 3)
    refused(target, "inner .*waits", "bdev_crypto_create", base_bdev_name="late", name="x", key_name="dek")
    refused(target, "on itself", "bdev_crypto_create", base_bdev_name="x", name="x", key_name="dek")
    refused(target, "needs this key", "accel_crypto_key_destroy", key_name="dek")
    assert target.rpc("bdev_crypto_delete", name="unwanted") is True
    target.rpc("bdev_malloc_create", name="late", num_blocks=64, block_size=512)
    assert (names(target), waiting(target)) == (["late", "inner", "outer"], [])


def test_a_bdev_waits_for_its_key_and_takes_no_other(kept_target, state):
    target = kept_target
    give_key(target, KEY, tweak_layout="dpdk")
    read = written_disk(target)
    crash(target)
    wait_for_reason(target, "bdev safe", "its key 'dek' is missing", "accel_crypto_key_create")
    refused(target, "another key", "accel_crypto_key_create", name="dek", **halves(WRONG))
    other_layout = halves(KEY) | {"tweak_layout": "software"}
    refused(target, "other tweak_layout", "accel_crypto_key_create", name="dek", **other_layout)
    assert keys(target)["dek"]["missing"]
    give_key(target, KEY)
    assert "safe" in names(target)
    assert read() == DATA
    assert_secret(target, state)


def test_a_key_from_a_file_comes_back_by_itself_unless_it_has_changed(kept_target, state):
    target = kept_target
    target.rpc(
        "accel_crypto_key_create", name="dek", cipher="AES_XTS", keyring_key=add_key(target, "f", KEY.hex())
    )
    path = target.daemon.directory / "f.key"
    read = written_disk(target)
    crash(target)
    assert read() == DATA

    path.unlink()
    crash(target)
    wait_for_reason(target, "bdev safe", "the keyring has no disk's key 'f'")
    write_key(target.daemon.directory / "new.key", WRONG.hex()).rename(path)
    wait_for_reason(target, "bdev safe", "encrypted with another key")
    refused(target, "another key", "bdev_accept_storage", name="safe")
    target.rpc("keyring_file_remove_key", name="f")
    add_key(target, "f", KEY.hex())
    assert read() == DATA
    assert_secret(target, state)


def test_a_saved_configuration_loads_with_a_key_file_or_after_its_key(make_target, make_daemon):
    target = make_target()
    target.rpc(
        "accel_crypto_key_create", name="dek", cipher="AES_XTS", keyring_key=add_key(target, "f", KEY.hex())
    )
    read = written_disk(target)
    target.crash_and_reload()
    assert read() == DATA

    first, second = make_daemon(), make_daemon()
    give_key(first, KEY)
    add_crypto(first, first.rpc("bdev_malloc_create", num_blocks=64, block_size=512))
    second.rpc_py("load_config", stdin=first.rpc_py("save_config").stdout)
    assert "safe" not in names(second)
    second.rpc_py(
        "accel_crypto_key_create", "-n", "dek", "-c", "AES_XTS", "-k", KEY[:32].hex(), "-e", KEY[32:].hex()
    )
    assert "safe" in names(second)
    third = make_daemon()
    give_key(third, KEY)
    third.rpc_py("load_config", stdin=first.rpc_py("save_config").stdout)
    assert "safe" in names(third)


def spdk_calls(site, key, is_old=False, **options):
    crypto = {"base_bdev_name": "base", "name": "safe"} | (halves(key) if is_old else {"key_name": "dek"})
    return [
        *([] if is_old else [("accel_crypto_key_create", {"name": "dek", **halves(key), **options})]),
        file_disk("base", site.image("base"), block_size=512),
        ("bdev_crypto_create", crypto),
        TCP,
        subsystem(allow_any_host=True),
        namespace("safe", nsid=1),
        listener(site.address),
    ]


@pytest.mark.parametrize("is_old", [False, True])
def test_a_file_may_hold_its_key_but_the_state_does_not(make_site, state, is_old):
    site = make_site("--state-dir", state)
    site.image("base").write_bytes(encrypted(KEY, DATA))

    def read():
        wait_for_value(site.exports, {1: "safe"})
        return Disk(site.new_host("host").attach(site.address, NQN), Namespace(1, 512)).read(0, len(DATA))

    site.start(spdk_calls(site, KEY, is_old))
    assert read() == DATA
    site.start()
    assert read() == DATA
    assert site.reload(site.calls) == {}
    assert "another key" in site.refusal(spdk_calls(site, WRONG, is_old))
    site.start()
    wait_for_reason(site, "bdev safe", "is missing")
    site.reload(spdk_calls(site, KEY, is_old))
    assert read() == DATA
    assert_secret(site, state)

    assert "undone" in site.refusal([TCP, FAILS_LAST])
    assert read() == DATA
    site.reload([TCP])
    assert keys(site) == {}
    site.reload(spdk_calls(site, KEY, is_old))
    assert read() == DATA
    assert_secret(site, state)


def test_an_edit_cannot_give_a_bdev_another_key(make_site):
    site = make_site()
    calls = [("accel_crypto_key_create", {"name": "other", **halves(WRONG)}), *spdk_calls(site, KEY)]
    site.start(calls)
    assert "other tweak_layout" in site.refusal([calls[0], *spdk_calls(site, KEY, tweak_layout="dpdk")])
    calls[3] = "bdev_crypto_create", calls[3][1] | {"key_name": "other"}
    assert "another key" in site.refusal(calls)
    assert site.exports() == {1: "safe"}

    def from_file(name, secret):
        path = write_key(site.files / f"{name}.key", secret.hex())
        dek = {"name": "dek", "cipher": "AES_XTS", "keyring_key": name}
        return [key_call(name, path), ("accel_crypto_key_create", dek), *spdk_calls(site, KEY)[1:]]

    assert "another key" in site.refusal(from_file("wrong", WRONG))
    site.reload(from_file("right", KEY))
    assert (keys(site)["dek"]["keyring_key"], site.exports()) == ("right", {1: "safe"})


@pytest.mark.parametrize("at_start", [False, True])
@pytest.mark.parametrize("renamed", [["dek"], ["dek", "safe"], ["dek", "safe", "base"], []])
def test_an_edit_that_makes_a_bdev_anew_keeps_its_check(make_site, state, renamed, at_start):
    """With nothing renamed, the edit is to the old form."""
    site = make_site("--state-dir", state)
    site.image("base").write_bytes(encrypted(KEY, DATA))
    site.start(spdk_calls(site, KEY))

    def edited(key):
        text = json.dumps(spdk_calls(site, key, is_old=not renamed))
        for name in renamed:
            text = text.replace(f'"{name}"', f'"new {name}"')
        return json.loads(text)

    bdev = "new safe" if "safe" in renamed else "safe"
    if at_start:
        site.start(edited(WRONG))
        site.start()
        wait_for_reason(site, f"bdev {bdev}", "its key")
        assert site.exports() == {}
    else:
        assert "another key" in site.refusal(edited(WRONG))
        assert "another key" in site.refusal(edited(WRONG))
        assert site.exports() == {1: "safe"}
    (site.start if at_start else site.reload)(edited(KEY))
    wait_for_value(site.exports, {1: bdev})
    assert Disk(site.new_host("host").attach(site.address, NQN), Namespace(1, 512)).read(0, len(DATA)) == DATA


@pytest.mark.once
def test_a_file_of_another_engine_must_name_the_layout_and_no_key_is_printed(tmp_path):
    def run(flag, **options):
        calls = [("dpdk_cryptodev_scan_accel_module", {}), ("accel_crypto_key_create", halves(KEY) | options)]
        (tmp_path / "spdk.json").write_text(text_of(calls).replace('"nvmf"', '"accel"'))
        command = [BINARY, flag, tmp_path / "spdk.json"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE, check=False)
        assert KEY[:6].hex() not in result.stdout + result.stderr
        return result.returncode, result.stdout + result.stderr

    status, text = run("--check-config", name="dek")
    assert status and "that has a tweak_layout" in text
    assert run("--check-config", name="dek", tweak_layout="dpdk")[0] == 0
    status, text = run("--print-config", name="dek", tweak_layout="dpdk")
    assert status and "holds a crypto key" in text


@pytest.mark.once
def test_the_client_refuses_an_old_drivers_file_and_shows_no_key(daemon):
    old = {"base_bdev_name": "base", "name": "safe", "crypto_pmd": "crypto_qat", **halves(KEY)}
    key, key2 = old["key"], old["key2"]
    for words, stdin, expected in [
        (["-v", "load_config"], text_of([("bdev_crypto_create", old)]), "that has a tweak_layout"),
        (
            ["-v", "accel_crypto_key_create", "-n", "k", "-c", "AES_XTS", "-k", key, "-e", key2],
            "",
            "(not shown)",
        ),
        (["bdev_crypto_create", "base", "safe", "crypto_qat", key], "", "unrecognized"),
    ]:
        shown = daemon.rpc_py(*words, stdin=stdin, check=False).stderr
        assert expected in shown
        assert not re.search(r"[\w+/]{60}", shown)  # neither in hexadecimal nor in base64
