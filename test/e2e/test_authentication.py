"""The keyring and DH-HMAC-CHAP."""

import struct

import pytest

import chap
import nvme
from jsonrpc import RpcError
from keys import add_key, dhchap_key, tls_key, write_key
from nvme import DNR, Property, Status
from target import NQN
from tools import run, trid

pytest_plugins = ["scenario"]

KEY, CTRLR_KEY, WRONG_KEY = dhchap_key(1, 2, 48), dhchap_key(2), dhchap_key(3)
REQUIRED = DNR | Status.AUTHENTICATION_REQUIRED
GROUPS = ["null", "ffdhe2048", "ffdhe3072", "ffdhe4096", "ffdhe6144", "ffdhe8192"]


def guard(target):
    keys = {
        "dhchap_key": add_key(target, "host", KEY),
        "dhchap_ctrlr_key": add_key(target, "ctrlr", CTRLR_KEY),
    }
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn, **keys)
    return target


def connect(target):
    return chap.connect(target.host, target.address, NQN)


def begin(target, queue, key=KEY, ctrlr_key=None):
    return chap.Transaction(queue, target.host.nqn, NQN, key, ctrlr_key)


def require_no_secret(text):
    assert not any(key.split(":")[2][:16] in text for key in (KEY, CTRLR_KEY, WRONG_KEY))


@pytest.mark.parametrize("ctrlr_key", [None, CTRLR_KEY], ids=["one-way", "two-way"])
def test_no_queue_is_served_before_it_has_authenticated(target, ctrlr_key):
    namespace, controller = guard(target).add_namespace(), connect(target)
    admin = controller.admin
    for command in (nvme.get_property(Property.CAP), nvme.identify(1), nvme.keep_alive()):
        assert admin.status(command) == REQUIRED
    assert controller.try_io_queue(1).status == Status.SEQUENCE_ERROR
    transaction = begin(target, admin, ctrlr_key=ctrlr_key)
    assert admin.status(nvme.get_property(Property.CAP)) == REQUIRED
    assert transaction.finish()
    controller.enable()

    queue = controller.io_queue()
    assert queue.status(namespace.read(0, 1)) == queue.status(namespace.write(0, b"x" * 512)) == REQUIRED
    assert [each["state"] for each in target.rpc("nvmf_subsystem_get_qpairs", nqn=NQN)] == [
        "enabled",
        "authenticating",
    ]
    assert begin(target, queue, ctrlr_key=ctrlr_key).finish()
    assert queue.run(namespace.read(0, 1)).data == bytes(512)
    thief = target.new_host("thief")
    stolen = thief.try_connect(
        target.address, NQN, qid=2, cntlid=controller.cntlid, hostid=target.host.id.bytes
    )
    assert stolen.status == Status.CONNECT_INVALID_PARAMETER


def test_wrong_keys_replays_and_malformed_messages_end_the_connection(watched_target):
    target = guard(watched_target)
    accepted = begin(target, connect(target).admin)
    assert accepted.finish()

    def wrong_key(queue):
        assert not begin(target, queue, WRONG_KEY).finish()

    def replay(queue):
        transaction = begin(target, queue)
        transaction.reply = accepted.reply
        assert not transaction.finish()

    def cut_short(queue):
        assert chap.exchange(queue, begin(target, queue).reply[:40])[:2] == chap.FAILURE

    def sending(message):
        return lambda queue: chap.exchange(queue, message)

    for attempt, cause in [
        (wrong_key, "does not match the dhchap_key"),
        (replay, "does not match the dhchap_key"),
        (cut_short, "cut short"),
        (sending(struct.pack("<BB2xH10x", 1, 4, chap.TRANSACTION)), "out of order"),
        (sending(chap.negotiation(hashes=b"\x09")), "no hash"),
        (sending(chap.negotiation(groups=b"\x09")), "no DH group"),
        (lambda queue: queue.status(chap.receive_command()), "owed one"),
        (lambda queue: queue.status(chap.send_command(b"\0" * 4)), "protocol or length"),
    ]:
        queue = connect(target).admin
        attempt(queue)
        queue.wait_closed()
        assert target.host.nqn in target.daemon.wait_for_log(f"failed to authenticate.*{cause}")
    require_no_secret(target.daemon.log)


@pytest.mark.once
def test_a_stalled_transaction_is_ended(target):
    silent, halfway = connect(guard(target)).admin, connect(target).admin
    begin(target, halfway)
    silent.wait_closed()
    halfway.wait_closed()
    target.daemon.wait_for_log("within 10 seconds")


def test_keys_are_rotated_under_a_live_connection(target):
    controller = connect(guard(target))
    assert begin(target, controller.admin).finish()
    target.rpc(
        "nvmf_subsystem_set_keys", nqn=NQN, host=target.host.nqn, dhchap_key=add_key(target, "new", WRONG_KEY)
    )
    controller.enable()
    transaction = begin(target, controller.admin, WRONG_KEY)
    controller.identify()
    assert transaction.finish()
    assert not begin(target, controller.admin, KEY).finish()
    controller.admin.wait_closed()

    target.crash_and_reload()
    assert begin(target, connect(target).admin, WRONG_KEY).finish()
    target.rpc("keyring_file_remove_key", name="new")
    target.crash_and_reload()
    assert connect(target).admin.status(chap.send_command(chap.negotiation())) == Status.INTERNAL_ERROR
    assert [key["removed"] for key in target.rpc("keyring_get_keys")] == [False, False, True]
    require_no_secret(
        target.daemon.rpc_py(stdin="save_config\nkeyring_get_keys\nnvmf_get_subsystems\n").stdout
    )
    add_key(target, "new", CTRLR_KEY)
    assert begin(target, connect(target).admin, CTRLR_KEY).finish()


def test_bdev_nvme_authenticates_with_every_hash_and_group(chain):
    back, front = guard(chain.back), chain.front
    keys = {"dhchap_key": add_key(front, "host", KEY), "dhchap_ctrlr_key": add_key(front, "ctrlr", CTRLR_KEY)}
    for group, digest in zip(GROUPS, ["sha256", "sha384", "sha512"] * 2, strict=True):
        front.rpc("bdev_nvme_set_options", dhchap_digests=[digest], dhchap_dhgroups=[group])
        chain.attach(hostnqn=back.host.nqn, **keys)
        queues = [
            each for each in back.rpc("nvmf_subsystem_get_qpairs", nqn=NQN) if each["state"] == "enabled"
        ]
        assert queues[-1]["auth"] == {"state": "completed", "digest": digest, "dhgroup": group}
        front.rpc("bdev_nvme_detach_controller", name="Nvme0")

    front.rpc("bdev_nvme_set_options", dhchap_dhgroups=["ffdhe2048"])
    for wrong, cause in [
        ({"dhchap_ctrlr_key": "host"}, "dhchap_ctrlr_key"),
        ({"dhchap_key": "ctrlr"}, "our key"),
    ]:
        with pytest.raises(RpcError, match=cause):
            chain.attach(hostnqn=back.host.nqn, **keys | wrong)
    chain.attach(hostnqn=back.host.nqn, **keys)
    workload = chain.workload()
    back.rpc("nvmf_subsystem_set_keys", nqn=NQN, host=back.host.nqn, dhchap_key="ctrlr")
    workload.run_interrupted(lambda _: front.rpc("bdev_nvme_set_keys", name="Nvme0", dhchap_key="ctrlr"))
    workload.verify()


def test_nvme_perf_authenticates(target, tmp_path):
    guard(target).add_namespace()
    args = ["bin/nvme_perf", "-q", "2", "-o", "4096", "-w", "read", "-t", "0.05"]
    args += ["-r", f"{trid(target.address)} hostnqn:{target.host.nqn}"]
    assert "no dhchap_key was given" in run(*args, status=1).stderr
    keys = [write_key(tmp_path / name, key) for name, key in (("a", KEY), ("b", CTRLR_KEY))]
    assert "Total" in run(*args, "--dhchap-key", keys[0], "--dhchap-ctrlr-key", keys[1]).stdout


def test_unfit_key_files_are_refused_with_the_reason_and_without_their_content(target, tmp_path):
    path = tmp_path / "key"

    def refusal(**params):
        with pytest.raises(RpcError) as caught:
            target.rpc("keyring_file_add_key", **{"name": "key", "path": str(path)} | params)
        require_no_secret(str(caught.value))
        return caught.value.data

    assert "No such file" in refusal()
    assert "absolute path" in refusal(path=KEY)
    assert "regular file" in refusal(path=str(tmp_path))
    for text, cause in [
        (KEY[:12] + KEY[12:].swapcase(), "checksum"),
        (KEY[:-5] + ":", "length"),
        (KEY[:-1], "colon"),
        (KEY.replace(":02:", ":04:"), "hash"),
        (f"{KEY}\n{KEY}", "follows"),
        (KEY[10:], "begins with neither"),
        (KEY * 20, "at most"),
    ]:
        write_key(path, text)
        assert cause in refusal()
    write_key(path, KEY).chmod(0o640)
    assert "chmod 600" in refusal()
    assert target.rpc("keyring_get_keys") == []

    add_key(target, "tls", tls_key(1))
    for keys, cause in [
        ({"dhchap_key": "tls"}, "other kind"),
        ({"dhchap_ctrlr_key": add_key(target, "c", KEY)}, "as well"),
    ]:
        with pytest.raises(RpcError, match=cause):
            target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn, **keys)
    require_no_secret(target.daemon.log)


@pytest.mark.parametrize("form", ["{}", "{}\r\n", "\ufeff{}\n", " \t{} \n\n"])
def test_key_files_load_as_people_save_them(target, form):
    add_key(target, "key", form.format(KEY))
    target.rpc("nvmf_subsystem_add_host", nqn=NQN, host=target.host.nqn, dhchap_key="key")
    assert begin(target, connect(target).admin).finish()
