"""Applying one file over another gives what loading the second gives, or else changes nothing."""

import random
import re
import uuid

import pytest

import keys
from declared import FAILS_LAST, TCP, file_disk, host, key, listener, namespace, ram_disk, subsystem, viewer
from nvme import DISCOVERY_NQN
from target import NQN, OTHER_NQN, listen_address

ROUNDS = 12
HOSTS = [f"nqn.2025-01.test.weft:host{number}" for number in range(3)]
ANA_STATES = ["optimized", "non_optimized", "inaccessible"]


class Files:
    """Makes valid files. Each repeats most of the choices of the one before."""

    def __init__(self, site, seed):
        self.site, self.rng, self.choices = site, random.Random(seed), {}
        self.addresses = [site.address, site.new_address()]
        self.key_files = [keys.write_key(site.files / f"{n}.key", keys.dhchap_key(n)) for n in range(3)]

    def pick(self, what, options):
        if self.choices.get(what, self) not in options or self.rng.random() < self.restlessness:
            self.choices[what] = self.rng.choice(options)
        return self.choices[what]

    def has(self, what):
        return self.pick(what, [True, True, True, False])

    def some(self, what, **options):
        """Each field is left out, or has one of its values."""
        picked = {name: self.pick((what, name), [None, *values]) for name, values in options.items()}
        return {name: value for name, value in picked.items() if value is not None}

    def make(self):
        self.restlessness = self.rng.choice([0.03, 0.1, 0.4])
        self.keys = [name for name in ("k0", "k1") if self.has(name)]
        self.calls = [TCP, *(key(name, self.pick((name, "path"), self.key_files)) for name in self.keys)]
        self.disks = self.make_disks()
        for nqn in NQN, OTHER_NQN:
            if self.has(nqn):
                self.make_subsystem(nqn)
        if not self.has("open discovery"):
            self.calls.append(
                ("nvmf_subsystem_allow_any_host", {"nqn": DISCOVERY_NQN, "allow_any_host": False})
            )
        self.make_hosts(DISCOVERY_NQN)
        if self.has("referral"):
            options = self.some("referral", secure_channel=[True])
            self.calls.append(
                ("nvmf_discovery_add_referral", {"address": listen_address(("127.0.0.1", 9)), **options})
            )
        return self.calls

    def make_disks(self):
        disks, images = [], ["a", "b", "c"]
        for name in "DiskA", "DiskB", "DiskC":
            kind = self.pick(name, ["ram", "file", "file", None])
            if kind == "ram":
                self.calls.append(ram_disk(name, self.pick((name, "size"), [4096, 8192])))
            elif kind == "file":
                images.remove(image := self.pick((name, "image"), images))
                options = self.some(name, readonly=[True], fallocate=[True])
                self.calls.append(file_disk(name, self.site.image(image, 2 << 20), **options))
            disks += self.stack_on(name) if kind else []
        for name in disks:
            if limits := self.some((name, "limits"), rw_ios_per_sec=[1000, 2000], r_mbytes_per_sec=[10]):
                self.calls.append(("bdev_set_qos_limit", {"name": name, **limits}))
        return disks

    def stack_on(self, base):
        layer = self.pick((base, "layer"), [None, None, "split", "passthru"])
        if layer == "split":
            count = self.pick((base, "parts"), [2, 4])
            self.calls.append(("bdev_split_create", {"base_bdev": base, "split_count": count}))
            return [f"{base}p0", f"{base}p1"]
        if layer == "passthru":
            self.calls.append(("bdev_passthru_create", {"base_bdev_name": base, "name": f"On{base}"}))
            return [f"On{base}"]
        return [base]

    def make_hosts(self, nqn):
        for name in HOSTS:
            if self.has((nqn, name)):
                self.calls.append(host(name, nqn, **self.some((nqn, name), dhchap_key=self.keys)))

    def make_subsystem(self, nqn):
        options = self.some(nqn, allow_any_host=[True], serial_number=["ONE", "TWO"], ana_reporting=[True])
        groups = [1, 2, 3] if options.get("ana_reporting") else []
        self.calls.append(subsystem(nqn, max_namespaces=8, **options))
        self.make_hosts(nqn)
        if limits := self.some((nqn, "limits"), rw_ios_per_sec=[1000], w_mbytes_per_sec=[10, 20]):
            self.calls.append(("nvmf_subsystem_set_host_qos_limit", {"nqn": nqn, "host": HOSTS[0], **limits}))
        for nsid in 1, 2, 3:
            if self.disks and self.has((nqn, nsid)):
                self.make_namespace(nqn, nsid, groups)
        for address in self.addresses:
            if self.has((nqn, address)):
                self.make_listener(nqn, address, groups)

    def make_namespace(self, nqn, nsid, groups):
        self.disks.remove(disk := self.pick((nqn, nsid, "disk"), self.disks))
        options = self.some((nqn, nsid), read_only=[True], no_auto_visible=[True], anagrpid=groups)
        identity = str(uuid.UUID(int=nsid + 16 * self.pick((nqn, nsid, "uuid"), [1, 2])))
        self.calls.append(namespace(disk, nqn, nsid=nsid, uuid=identity, **options))
        for name in HOSTS if options.get("no_auto_visible") else []:
            if self.has((nqn, nsid, name)):
                self.calls.append(viewer(nsid, name, nqn))

    def make_listener(self, nqn, address, groups):
        self.calls.append(
            listener(address, nqn, **self.some((nqn, address), ana_state=ANA_STATES if groups else []))
        )
        for group in groups[:2]:
            if state := self.some((nqn, address, group), ana_state=ANA_STATES):
                params = {"nqn": nqn, "listen_address": listen_address(address), "anagrpid": group, **state}
                self.calls.append(("nvmf_subsystem_listener_set_ana_state", params))


def without_generated_identifiers(snapshot):
    chosen = "00000000-0000-0000-"
    return sorted(re.sub(rf'"(uuid|nguid)": "(?!{chosen})[^"]*"', "", call) for call in snapshot)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("how", ["reload", "reload with a state", "restart with a state"])
def test_applying_a_file_gives_what_loading_it_gives(make_site, state, how, seed):
    site = make_site(*["--state-dir", state] * ("state" in how))
    files, results = Files(site, f"{how}{seed}"), []
    site.start(files.make())
    for _ in range(ROUNDS):
        calls = files.make()
        site.start(calls) if "restart" in how else site.reload(calls)
        assert site.rpc("framework_get_reload_failure") == []
        results.append((calls, site.snapshot()))
        assert site.reload(calls) == {}
    if "state" in how:
        site.daemon.kill()
        site.start()
        assert without_generated_identifiers(site.snapshot()) == without_generated_identifiers(results[-1][1])
    site.flags = ()
    for calls, applied in results:
        site.start(calls)
        assert without_generated_identifiers(applied) == without_generated_identifiers(site.snapshot())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_kept", [False, True])
def test_a_failure_after_any_steps_puts_everything_back(make_site, state, is_kept, seed):
    site = make_site(*["--state-dir", state] * is_kept)
    files = Files(site, f"{is_kept}{seed}")
    site.start(files.make())
    for _ in range(ROUNDS):
        calls = files.make()
        refusal = site.refusal([*calls, FAILS_LAST])
        assert site.line_of(FAILS_LAST) in refusal
        site.reload(calls)
    assert "could not be put back" not in site.daemon.log
