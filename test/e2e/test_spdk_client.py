"""SPDK's own client, unchanged, against weft."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from daemon import RPC_SCRIPT
from keys import dhchap_key, write_key
from waiting import DEADLINE

CLIENTS = os.environ.get("WEFT_SPDK_RPC", "spdk-rpc").split(":")
NQN = "nqn.2016-06.io.spdk:cnode1"
UUID = "2b6f0cc9-04d1-4f5e-9a3c-7e1d85b0a642"

START_UP = """
iobuf_set_options --small-pool-count 16384 --large-bufsize 135168
accel_set_options --task-count 2048
sock_set_default_impl -i posix
sock_impl_set_options -i posix -p 1 --no-zerocopy-send-server --quickack
sock_get_default_impl
sock_impl_get_options -i posix
bdev_set_options -p 1024 --no-auto-examine
bdev_raid_set_options -w 1024
bdev_iscsi_set_options -t 30
keyring_linux_set_options
bdev_nvme_set_options -a reset -t 100 -d -l -1 -o 2 --dhchap-digests sha256,sha512 --policy active_active
bdev_nvme_set_options -d --io-path-stat
framework_set_scheduler static -p 1000
nvmf_set_config --dhchap-dhgroups null,ffdhe2048 -m 0x1
nvmf_set_max_subsystems -x 100
nvmf_set_crdt -t1 5
framework_start_init
framework_wait_init
"""

BUILD = f"""
bdev_nvme_set_hotplug --no-hotplug
nvmf_create_transport -t tcp -q 64 -m 8 -c 8192 -i 65536 -o -y 1 -d 1024 --masked-oncs all
bdev_malloc_create -b Malloc0 1.5 512 -u {UUID} -p 4096
bdev_null_create Null0 102400 4096 -a 8
bdev_null_resize Null0 204800
bdev_aio_create {{disk}} Aio0 512 --fallocate
bdev_aio_rescan Aio0
bdev_uring_create {{disk}}2 Uring0 4096
bdev_uring_rescan Uring0
bdev_wait_for_examine
nvmf_create_subsystem {NQN} -s SPDK001 -d Model -m 8 -i 2 -I 99 -a
nvmf_subsystem_allow_any_host {NQN} --no-allow-any-host
nvmf_subsystem_add_host {NQN} {NQN}host
nvmf_subsystem_add_ns {NQN} Malloc0 -n 3 -e 0011223344556677
nvmf_subsystem_add_ns {NQN} Aio0
nvmf_subsystem_add_listener {NQN} -t tcp -f ipv4 -a 127.0.0.1 -s {{port}}
nvmf_subsystem_add_listener discovery -t tcp -a 127.0.0.1 -s {{port}}
log_set_level ERROR
log_set_print_level INFO
log_set_flag bdev
log_clear_flag bdev
bdev_reset_iostat -b Null0 -m maxmin
"""

# The target attaches to its own listener.
NVME = f"""
nvmf_subsystem_add_listener {NQN} -t tcp -a 127.0.0.1 -s {{port}}
bdev_nvme_attach_controller -b Own -t tcp -a 127.0.0.1 -s {{port}} -n {NQN} -q {NQN}host -e -d
bdev_nvme_set_preferred_path -b Ownn1 -c 2
bdev_nvme_get_io_paths -n Ownn1
bdev_nvme_get_path_iostat -b Ownn1
bdev_nvme_reset_controller Own
bdev_nvme_get_controllers -n Own
bdev_nvme_get_controller_health_info -c Own
bdev_nvme_detach_controller Own -t tcp -a 127.0.0.1 -s {{port}}
bdev_nvme_start_discovery -b Found -t tcp -a 127.0.0.1 -s {{port}} -q {NQN}host -w -T 25000 -l 9 -o 1 -u 2
bdev_nvme_get_discovery_info
bdev_nvme_stop_discovery -b Found
"""

# SPDK 26.9's client no longer has this.
POLICY = "bdev_nvme_set_multipath_policy -b Ownn1 -p active_active -s round_robin -r 4\n"

FAULTS = f"""
bdev_delay_create -b Null0 -d Slow0 -r 1 -t 2 -w 3 -n 4
bdev_delay_update_latency Slow0 p99_write 5
bdev_error_create Slow0 --uuid {UUID[:-4]}abcd
bdev_error_inject_error EE_Slow0 read corrupt_data -n 2 -q 3 -o 4 -v 5
bdev_error_inject_error EE_Slow0 all nvme_failure --nvme-sct 2 --nvme-sc 129
bdev_error_resume_pending EE_Slow0
bdev_error_delete EE_Slow0
bdev_delay_delete Slow0
"""

STACKS = f"""
bdev_split_create Null0 3 -s 16
bdev_passthru_create -b Null0p0 -p Through0 -u {UUID[:-4]}abcd
bdev_raid_create -n Raid0 -z 64 -r 0 -b "Through0 Null0p1" --uuid {UUID[:-4]}dcba
bdev_raid_get_bdevs all
bdev_raid_delete Raid0
bdev_passthru_delete Through0
bdev_split_delete Null0
"""

STEADY_QUERIES = f"""
spdk_get_version
rpc_get_methods -c -i
framework_get_subsystems
framework_get_config nvmf
bdev_get_bdevs -b Malloc0
nvmf_get_transports --trtype tcp
nvmf_get_subsystems {NQN}
nvmf_subsystem_get_listeners {NQN}
nvmf_subsystem_get_controllers {NQN}
nvmf_subsystem_get_qpairs {NQN}
nvmf_get_stats -t nvmf_tgt
log_get_level
log_get_print_level
log_get_flags
"""

SHARING = f"""
keyring_file_add_key host {{disk}}.key
keyring_get_keys
nvmf_create_subsystem {NQN}shared -r -m 4
nvmf_subsystem_add_host {NQN}shared {NQN}host --dhchap-key host
nvmf_subsystem_set_keys {NQN}shared {NQN}host --dhchap-key host --dhchap-ctrlr-key host
bdev_null_create Shared0 1 512
bdev_set_qos_limit Shared0 --rw-ios-per-sec 2000 --r-mbytes-per-sec 3
nvmf_subsystem_add_ns {NQN}shared Shared0 -a 2 -i -p {{disk}}.reservations
nvmf_ns_add_host {NQN}shared 1 {NQN}host
nvmf_subsystem_set_ns_ana_group {NQN}shared 1 3
nvmf_subsystem_add_listener {NQN}shared -t tcp -a 127.0.0.1 -s {{port}} -n inaccessible -k
nvmf_subsystem_listener_set_ana_state {NQN}shared -t tcp -a 127.0.0.1 -s {{port}} -n non_optimized -g 3
nvmf_discovery_add_referral -t tcp -a 192.0.2.1 -s 8009 -k
nvmf_discovery_add_referral -t rdma -a 192.0.2.1 -s 4420 -n {NQN}
nvmf_discovery_remove_referral -t tcp -a 192.0.2.1 -s 8009 -n discovery
nvmf_discovery_get_referrals
"""

UNSHARING = f"""
nvmf_ns_remove_host {NQN}shared 1 {NQN}host
keyring_file_remove_key host
bdev_nvme_set_keys Own --dhchap-key host
"""

CEPH = f"""
bdev_rbd_register_cluster c --user u --config-param a=b=c --config-param d=e --config-file f --key-file k
bdev_rbd_register_cluster d --core-mask 0x3
bdev_rbd_get_clusters_info -b c
bdev_rbd_create pool image 4096 -b Ceph0 -c c -u {UUID} -r
bdev_rbd_create pool image 512 --user u --config a=b
bdev_rbd_resize Ceph0 64
bdev_rbd_delete Ceph0
bdev_rbd_unregister_cluster c
"""

VOLUMES = """
bdev_malloc_create -b Base 64 512
bdev_null_create Outside 8 512
bdev_null_create Copy 8 512
bdev_examine -b Base
bdev_lvol_create_lvstore Base first -c 1048576 --clear-method none -m 200 -s 4096
bdev_lvol_rename_lvstore first pool
bdev_lvol_grow_lvstore -l pool
bdev_lvol_create -l pool -t -c unmap thin 4
bdev_lvol_create thick --lvs-name pool 4
bdev_lvol_resize pool/thin 8
bdev_lvol_snapshot pool/thin snap
bdev_lvol_clone pool/snap clone
bdev_lvol_clone_bdev Outside pool outer
bdev_lvol_decouple_parent pool/clone
bdev_lvol_set_parent pool/clone pool/snap
bdev_lvol_set_parent_bdev pool/thin Outside
bdev_lvol_inflate pool/clone
bdev_lvol_rename pool/clone other
bdev_lvol_set_read_only pool/other
bdev_lvol_delete pool/thick
bdev_lvol_start_shallow_copy pool/snap Copy
"""
VOLUME_QUERIES = """
bdev_lvol_get_lvstores -l pool
bdev_lvol_get_lvols -l pool
"""
VOLUMES_BY_NUMBER = f"""
bdev_lvol_check_shallow_copy 1
bdev_lvol_create -u {UUID} disk 4
bdev_lvol_get_lvols -u {UUID}
bdev_lvol_delete_lvstore -u {UUID}
"""
MIRRORS_AND_CRYPTO = f"""
bdev_raid_set_options -w 512 -b 100
bdev_raid_add_base_bdev Safe Spare
bdev_raid_remove_base_bdev Spare
accel_crypto_key_create -n key1 -c AES_XTS -k {"01" * 16} -e {"02" * 16} -t SIMPLE_LBA
accel_crypto_keys_get -k key1
bdev_crypto_create Safe Secret -n key1
bdev_crypto_create Safe Older -c AES_XTS -k {"01" * 16} -k2 {"02" * 16}
bdev_crypto_delete Secret
accel_crypto_key_destroy -n key1
"""

# Those that SPDK never had, or has no longer.
OURS_ALONE = {
    "framework_hand_over",
    "framework_delete_waiting",
    "bdev_accept_storage",
    "bdev_get_modules",
    "framework_get_waiting",
    "framework_get_save_failure",
    "nvmf_set_discovery",
    "framework_apply",
    "framework_reload",
    "framework_get_reload_failure",
    "nvmf_subsystem_set_host_qos_limit",
}
OURS_ALONE |= {
    "bdev_raid_start",
    "bdev_raid_start_scrub",
    "bdev_raid_stop_scrub",
    "bdev_raid_wipe_superblock",
}
OURS_ALONE |= {"nvmf_subsystem_move_ns", "nvmf_subsystem_cancel_move_ns", "nvmf_subsystem_get_moves"}
OURS_ALONE |= {"nvmf_subsystem_grow_ns", "nvmf_forget_move"}
OURS_ALONE |= {"construct_nvmf_subsystem", "set_nvmf_target_options", "nvmf_get_traffic", "nvmf_get_refusals"}
OURS_ALONE |= {"bdev_get_file_space", "bdev_test_read", "nvmf_get_qos_stats", "bdev_rbd_get_gateways"}
OURS_ALONE |= {"nvmf_get_reservations", "nvmf_ns_clear_reservations", "nvmf_ns_remove_registrant"}
OURS_ALONE |= {"framework_get_config_calls", "nvmf_set_discovery"}
OURS_ALONE |= {
    "bdev_skip_examine",
    "bdev_lvol_import_lvstore",
    "bdev_lvol_wipe_lvstore",
    "bdev_lvol_rollback",
}
OURS_ALONE |= {"bdev_lvol_snapshot_group", "bdev_lvol_get_changes"}
OURS_ALONE |= {"bdev_lvol_read_stream", "bdev_lvol_write_stream"}

TAKE_APART = f"""
bdev_get_iostat --names Malloc0,Null0 --reset-mode all
framework_get_reactors
thread_get_stats
thread_set_cpumask -i 1 -m 0xffffffffffffffff
nvmf_subsystem_remove_listener {NQN} -t tcp -a 127.0.0.1 -s {{port}}
nvmf_subsystem_remove_host {NQN} {NQN}host -T 5000
nvmf_subsystem_remove_ns {NQN} 3
nvmf_delete_subsystem {NQN}
bdev_malloc_delete Malloc0
bdev_null_delete Null0
bdev_aio_delete Aio0
bdev_uring_delete Uring0
spdk_kill_instance SIGTERM
"""


def run(*command, stdin="", status=0):
    result = subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=DEADLINE, check=False
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(params=CLIENTS, ids=lambda client: "/".join(client.split("/")[-3:]))
def spdk_client(request):
    return shutil.which(request.param) or pytest.skip(f"{request.param} is not installed (pip install spdk)")


@pytest.fixture
def spdk_rpc(spdk_client):
    return lambda daemon, *args, **options: run(spdk_client, "-s", daemon.socket_path, *args, **options)


@pytest.fixture
def built(make_daemon, spdk_rpc):
    daemon = make_daemon("--wait-for-rpc")
    disk = daemon.directory / "disk"
    for path in disk, disk.with_name("disk2"):
        path.write_bytes(bytes(1 << 20))
    spdk_rpc(daemon, stdin=START_UP + BUILD.format(disk=disk, port=daemon.free_port()))
    return daemon


def test_it_builds_a_target_and_takes_it_apart(built, spdk_rpc):
    [subsystem] = json.loads(spdk_rpc(built, "nvmf_get_subsystems", NQN))
    assert [(each["nsid"], each["name"]) for each in subsystem["namespaces"]] == [(1, "Aio0"), (3, "Malloc0")]
    spdk_rpc(built, stdin=TAKE_APART.format(port=subsystem["listen_addresses"][0]["trsvcid"]))
    assert built.wait() == 0


def test_it_drives_nvme_bdevs(built, spdk_rpc):
    output = spdk_rpc(built, stdin=NVME.format(port=built.free_port()))
    assert all(text in output for text in ("Ownn1", "Ownn3", '"enabled"', '"SPDK001"', '"Found0"'))
    assert built.rpc("bdev_nvme_get_controllers") == []


def test_it_injects_faults(built, spdk_rpc):
    assert spdk_rpc(built, stdin=FAULTS).split() == ["Slow0", "true", "true"]


def test_it_stacks_bdevs(built, spdk_rpc):
    assert spdk_rpc(built, stdin=STACKS).split() == built.rpc_py(stdin=STACKS).stdout.split()


def test_it_makes_volumes(make_daemon, spdk_rpc):
    def without_uuids(text):
        return re.sub(r"[0-9a-f-]{36}", "UUID", text)

    theirs, ours = make_daemon(), make_daemon()
    printed = without_uuids(spdk_rpc(theirs, stdin=VOLUMES + VOLUME_QUERIES))
    assert '"alias": "pool/other"' in printed
    assert printed == without_uuids(ours.rpc_py(stdin=VOLUMES + VOLUME_QUERIES).stdout)


def test_it_saves_and_loads(built, spdk_rpc):
    disk = built.directory / "disk"
    write_key(disk.with_suffix(".key"), dhchap_key(1))
    spdk_rpc(built, stdin=SHARING.format(disk=disk, port=built.free_port()))
    saved = spdk_rpc(built, "save_config")
    assert saved == built.rpc_py("save_config").stdout
    built.restart("--wait-for-rpc")
    assert spdk_rpc(built, "load_config", stdin=saved) == ""
    assert spdk_rpc(built, "save_config") == saved


def test_it_loads_an_empty_targets_configuration(daemon, spdk_rpc):
    assert spdk_rpc(daemon, "load_config", stdin=spdk_rpc(daemon, "save_config")) == ""


def test_its_batches_run(daemon, spdk_rpc):
    output = spdk_rpc(daemon, "--batch-mode", stdin="bdev_null_create a 1 512\nbdev_null_create b 1 512\n")
    assert output.split()[-2:] == ['"a"', '"b"']


def test_it_shows_the_reason_for_a_refusal(daemon, spdk_rpc):
    output = spdk_rpc(daemon, "bdev_get_bdevs", "-b", "gone", status=1)
    assert '"message": "No such device"' in output
    assert "there is no bdev 'gone'" in output


def test_rpc_py_prints_the_same(built, spdk_rpc):
    assert built.rpc_py(stdin=STEADY_QUERIES).stdout == spdk_rpc(built, stdin=STEADY_QUERIES)


def test_rpc_py_sends_the_same_for_the_same_command_lines(daemon, spdk_client):
    def requests(*client):
        output = run(*client, "--dry-run", stdin=script)
        return [json.JSONDecoder().raw_decode(text)[0] for text in output.split("Request:\n")[1:]]

    def agree(theirs, ours):
        """SPDK's client also spells out the switches that were left off."""
        if not isinstance(theirs, dict):
            return theirs == ours
        return set(ours) <= set(theirs) and all(agree(theirs[key], ours.get(key, False)) for key in theirs)

    script = START_UP + BUILD + NVME + FAULTS + SHARING + UNSHARING + STEADY_QUERIES + TAKE_APART
    script = (STACKS + script).format(disk="disk", port=4420) + CEPH
    script += VOLUMES + VOLUME_QUERIES + VOLUMES_BY_NUMBER + MIRRORS_AND_CRYPTO
    policy = POLICY.split()[0]
    script += POLICY if policy in run(spdk_client, "--help") else ""
    ours = requests(sys.executable, RPC_SCRIPT)
    assert {policy} | {each["method"] for each in ours} == set(daemon.rpc("rpc_get_methods")) - OURS_ALONE
    for theirs, mine in zip(requests(spdk_client), ours, strict=True):
        assert theirs["method"] == mine["method"]
        assert agree(theirs.get("params", {}), mine.get("params", {})), (theirs, mine)
