"""`status`: the configuration as a tree, with who is connected and who was refused."""

import argparse
import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from . import status_arrays, status_gateways, status_reservations, status_stores
from .client import Client, CommandError, DryRunClient, RefusedError
from .display import bdev_label, duration, plural, printable, size

Entry = dict[str, Any]

RATES = {
    "rw_ios_per_sec": "IOPS",
    "rw_mbytes_per_sec": "MiB/s",
    "r_mbytes_per_sec": "MiB/s of reads",
    "w_mbytes_per_sec": "MiB/s of writes",
}
KEY_ROLES = {"psk": "TLS key", "dhchap_key": "DH-HMAC-CHAP key", "dhchap_ctrlr_key": "controller key"}
SILENT_NS = 15 * 10**9  # the target asks each file system every few seconds


@dataclass(frozen=True)
class Node:
    text: str
    children: list["Node"] = field(default_factory=list)


def _draw(node: Node, branches: tuple[str, str, str], indent: str = "") -> Iterator[str]:
    fork, end, trunk = branches
    for child in node.children:
        is_last = child is node.children[-1]
        yield indent + (end if is_last else fork) + printable(child.text)
        yield from _draw(child, branches, indent + ("   " if is_last else trunk))


def _describe(name: str, *facts: object) -> str:
    """Leaves out the facts that are false or empty."""
    text = ", ".join(str(fact) for fact in facts if fact)
    return f"{name}: {text}" if text else name


def _address(address: Entry) -> str:
    if "trsvcid" not in address:
        return f"{address['trtype']} {address['traddr']}"
    ip = f"[{address['traddr']}]" if ":" in address["traddr"] else address["traddr"]
    return f"{address['trtype']} {ip}:{address['trsvcid']}"


def _limits(rates: Entry) -> str:
    limits = [f"{rates[name]} {unit}" for name, unit in RATES.items() if rates.get(name)]
    return "at most " + " and ".join(limits) if limits else ""


def _held(stats: Entry | None) -> str:
    if not stats or not (stats["held"] or stats["waiting"]):
        return ""
    so_far = f"held {plural(stats['held'], 'command')} for {duration(stats['held_ns'])} in all"
    return f"{so_far}, {stats['waiting']} waiting now" if stats["waiting"] else so_far


def _transport(transport: Entry) -> Node:
    queues = f"{transport['max_io_qpairs_per_ctrlr']} I/O queues of {transport['max_queue_depth']}"
    transfers = f"transfers of {size(transport['max_io_size'])}"
    capsules = f"{size(transport['in_capsule_data_size'])} in a capsule"
    return Node(_describe(transport["trtype"], queues, transfers, capsules))


def _backing(details: Entry, labels: dict[str, str]) -> Iterator[str]:
    """Each kind of bdev names what it stands on in its own way, but always as text."""
    for key, value in details.items():
        if key in ("process", "check"):  # a mirror's, which the arrays' section shows
            continue
        if isinstance(value, dict):
            yield from _backing(value, labels)
        elif isinstance(value, str) and key not in ("name", "uuid", "trouble"):
            yield f"{key} {labels.get(value, value)}"
        elif isinstance(value, list) and value:
            names = [each.get("name") if isinstance(each, dict) else each for each in value]
            if all(isinstance(name, str) for name in names):
                yield f"{key} {' '.join(labels.get(name, name) for name in map(str, names))}"


def _file_space(file: Entry | None) -> str:
    if not file:
        return ""
    taken = f"takes {size(file['allocated_bytes'])}"
    return f"{taken} and may need {size(file['needed_bytes'])} more" if file["needed_bytes"] else taken


def _file_system(system: Entry) -> Node:
    needed, available = system["needed_bytes"], system.get("available_bytes")
    free = "size unknown" if available is None else f"{size(available)} free of {size(system['size_bytes'])}"
    warnings = []
    if available is not None and needed > available:
        warnings.append(f"overcommitted by {size(needed - available)}; writes to holes fail once it is full")
    if system["age_ns"] > SILENT_NS:
        warnings.append(f"it has not answered for {duration(system['age_ns'])}, so its figures are that old")
    return Node(
        _describe(system["mountpoint"], free, needed and f"its files may need {size(needed)} more"),
        [Node(f"WARNING: {text}") for text in warnings],
    )


def _branch(heading: str, lines: list[str]) -> Node:
    return Node(heading, [Node(line) for line in lines])


def _use(bdev: Entry, limit_stats: Entry | None) -> list[object]:
    return [_limits(bdev["assigned_rate_limits"]), _held(limit_stats), not bdev["claimed"] and "unused"]


def _troubles(bdev: Entry) -> list[Node]:
    kinds = [each for each in bdev["driver_specific"].values() if isinstance(each, dict)]
    return [Node(f"TROUBLE: {each['trouble']}") for each in kinds if "trouble" in each]


def _bdev(
    bdev: Entry, file: Entry | None, limit_stats: Entry | None, image: Entry | None, labels: dict[str, str]
) -> Node:
    gateways = [_branch(*each) for each in status_gateways.describe(image)] if image else []
    return Node(
        _describe(
            bdev_label(bdev),
            bdev["product_name"],
            f"{size(bdev['num_blocks'] * bdev['block_size'])} in blocks of {bdev['block_size']}",
            *_backing(bdev["driver_specific"], labels),
            _file_space(file),
            *_use(bdev, limit_stats),
        ),
        _troubles(bdev) + gateways,
    )


def _drive(drive: Entry) -> Node:
    paths = []
    for path in drive["ctrlrs"]:
        paths.append(Node(_describe(_address(path["trid"]), path["trid"].get("subnqn"), path["state"])))
        paths += [Node(_describe(_address(trid), "standby")) for trid in path.get("alternate_trids", [])]
    return Node(drive["name"], paths)


def _key(key: Entry) -> Node:
    return Node(_describe(key["name"], "removed" if key.get("removed") else key.get("path")))


def _scope(entry: Entry) -> list[str]:
    words = {"discovery_scope": "scope", "discovery_nqn": "as"}
    return [f"{word} {entry[key]}" for key, word in words.items() if key in entry]


def _referral(referral: Entry) -> Node:
    secure = referral.get("secure_channel") and "TLS"
    return Node(_describe(_address(referral["address"]), referral.get("subnqn"), secure, *_scope(referral)))


def _ana_states(listener: Entry, groups_in_use: set[int]) -> list[str]:
    groups = defaultdict(list)
    for each in listener.get("ana_states", []):
        if each["ana_group"] in groups_in_use or not groups_in_use:
            groups[each["ana_state"]].append(str(each["ana_group"]))
    if len(groups) == 1:
        return list(groups)
    return [f"{state} for ANA group {' '.join(numbers)}" for state, numbers in groups.items()]


def _listener(listener: Entry, groups_in_use: set[int]) -> Node:
    secure = listener.get("secure_channel") and "TLS"
    states = _ana_states(listener, groups_in_use)
    return Node(_describe(f"listener {_address(listener['address'])}", secure, *_scope(listener), *states))


def _namespace(namespace: Entry, labels: dict[str, str]) -> Node:
    viewers = " ".join(host["nqn"] for host in namespace.get("hosts", [])) or "no host"
    return Node(
        _describe(
            f"namespace {namespace['nsid']}",
            labels.get(namespace["bdev_name"], namespace["bdev_name"]),
            "num_blocks" in namespace and f"only its first {namespace['num_blocks']} blocks",
            f"UUID {namespace['uuid']}",
            "anagrpid" in namespace and f"ANA group {namespace['anagrpid']}",
            namespace.get("read_only") and "read-only",
            "ptpl_file" in namespace and f"reservations in {namespace['ptpl_file']}",
            namespace.get("no_auto_visible") and f"visible to {viewers}",
        )
    )


def _hosts(subsystem: Entry) -> Iterator[Node]:
    for host in subsystem["hosts"]:
        keys = [f"{role} {host[name]}" for name, role in KEY_ROLES.items() if name in host]
        previous = {f"previous_{name}": role for name, role in KEY_ROLES.items()}
        keys += [f"previous {role} {host[name]}" for name, role in previous.items() if name in host]
        yield Node(_describe(f"allows {host['nqn']}", *keys))


def _void_hosts(subsystem: Entry) -> Iterator[Node]:
    """--check-config says the same, in lib/mgmt/config/dry_run.c."""
    if not (subsystem["allow_any_host"] and subsystem["hosts"]):
        return
    text = "its host list and keys keep nobody out: any other NQN gets in without a key"
    if subsystem["subtype"] == "Discovery":
        text += "; a key guards only what discovery tells its host"
    elif any(namespace.get("no_auto_visible") for namespace in subsystem.get("namespaces", [])):
        text += "; keys guard only a masked namespace whose hosts all have one"
    yield Node(f"WARNING: it has allow_any_host, so {text}")


def _controllers(queues: list[Entry]) -> Iterator[Node]:
    by_controller = defaultdict(list)
    for queue in queues:
        by_controller[queue["cntlid"]].append(queue)
    for cntlid, members in by_controller.items():
        first = members[0]
        yield Node(
            _describe(
                f"controller {cntlid}",
                first["hostnqn"],
                f"from {first['peer_address']['traddr']} to {_address(first['listen_address'])}",
                plural(sum(queue["qid"] != 0 for queue in members), "I/O queue"),
                first["state"] != "enabled" and first["state"],
            )
        )


def _refusal(refusal: Entry) -> Node:
    when = time.strftime("%Y-%m-%d %X", time.localtime(refusal["last_time"]))
    origin = f"from {refusal['peer_address']['traddr']} " if "peer_address" in refusal else ""
    repeats = f", {refusal['count']} times" if refusal["count"] > 1 else ""
    roles = {"hostnqn": "host", "subnqn": "subsystem"}
    names = ", ".join(f"{role} {refusal[key]}" for key, role in roles.items() if key in refusal)
    details = [Node(text) for text in (names, refusal["reason"]) if text]
    return Node(f"{when} {origin}to {_address(refusal['listen_address'])}{repeats}", details)


def _move(move: Entry, labels: dict[str, str]) -> Node:
    source, destination = (labels.get(move[side], move[side]) for side in ("source", "destination"))
    name = f"namespace {move['nsid']} of {move['nqn']}"
    return Node(
        _describe(name, f"from {source} to {destination}", *status_arrays.move_facts(move)),
        [Node(f"WARNING: {move['reason']}")] if "reason" in move else [],
    )


def _reservations(entry: Entry) -> Node:
    return _branch(*status_reservations.describe(entry))


def _waiting(call: Entry) -> Node:
    params = json.dumps(call.get("params") or {}, ensure_ascii=False)
    return Node(f"{call['method']} {params}", [Node(f"{call['object']}: {call['reason']}")])


def _failure(failure: Entry) -> Node:
    return Node(failure["reason"])


class TreeBuilder:
    """Asks only what the target answers now, which its phase and --rpcs-allowed decide."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._methods = set(client.call("rpc_get_methods", {"current": True}))
        self._space = self._ask("bdev_get_file_space") or {"files": [], "file_systems": []}
        self._files = {file["bdev_name"]: file for file in self._space["files"]}
        self._bdevs = {bdev["name"]: bdev for bdev in self._ask("bdev_get_bdevs") or []}
        self._volumes = self._ask("bdev_lvol_get_lvols") or []
        self._labels = {volume["uuid"]: volume["alias"] for volume in self._volumes}
        self._limit_stats = {
            each.get("bdev_name") or (each["subnqn"], each["hostnqn"]): each
            for each in self._ask("nvmf_get_qos_stats") or []
        }

    def _ask(self, method: str) -> Any:
        return self._client.call(method) if method in self._methods else None

    @cached_property
    def _images(self) -> dict[str, Entry]:
        """Not asked for until a Ceph bdev turns up, since a target that was built without Ceph refuses."""
        return {image["name"]: image for image in self._ask("bdev_rbd_get_gateways") or []}

    def _bdev(self, bdev: Entry) -> Node:
        name = bdev["name"]
        image = self._images.get(name) if "rbd" in bdev["driver_specific"] else None
        return _bdev(bdev, self._files.get(name), self._limit_stats.get(name), image, self._labels)

    def _name_of(self, uuid: str) -> str:
        names = (name for name, bdev in self._bdevs.items() if bdev["uuid"] == uuid)
        return str(self._labels.get(uuid) or next(names, uuid))

    def _volume(self, volume: Entry) -> Node:
        facts = status_stores.volume_facts(volume, volume.get("parent") and self._name_of(volume["parent"]))
        alarms = list(map(Node, status_stores.volume_alarms(volume)))
        if not volume["is_degraded"] and (bdev := self._bdevs.get(volume["uuid"])):
            facts += _use(bdev, self._limit_stats.get(bdev["name"]))
            alarms += _troubles(bdev)
        return Node(_describe(volume["alias"], *facts), alarms)

    def _store(self, store: Entry) -> Node:
        volumes = [volume for volume in self._volumes if volume["lvs"]["uuid"] == store["uuid"]]
        base = self._labels.get(store["base_bdev"], store["base_bdev"])
        return Node(
            _describe(store["name"], f"on {base}", *status_stores.store_facts(store)),
            [*map(self._volume, volumes), *map(Node, status_stores.store_alarms(store, volumes))],
        )

    def _array(self, array: Entry) -> Node:
        slots = [
            Node(_describe(f"slot {number}", *status_arrays.slot_facts(slot, self._labels)))
            for number, slot in enumerate(array["base_bdevs_list"])
        ]
        alarms = map(Node, status_arrays.alarms(array))
        return Node(_describe(array["name"], *status_arrays.facts(array)), [*slots, *alarms])

    def _entries(self, method: str) -> Any:
        if method == "bdev_raid_get_bdevs":  # The others have no more to say than their bdevs do.
            arrays = self._client.call(method, {"category": "all"})
            return [array for array in arrays if "mirror" in array or array["state"] != "online"]
        if method == "nvmf_subsystem_get_moves":
            return status_arrays.notable_moves(self._client.call(method))
        if method == "bdev_get_file_space":
            return self._space["file_systems"]
        if method == "bdev_get_bdevs":  # Volumes are shown in their stores.
            listed = {volume["uuid"] for volume in self._volumes if not volume["is_degraded"]}
            return [bdev for name, bdev in self._bdevs.items() if name not in listed]
        return self._client.call(method)

    def _host_limits(self, subsystem: Entry) -> Iterator[Node]:
        for host in subsystem.get("host_rate_limits", []):
            stats = self._limit_stats.get((subsystem["nqn"], host["nqn"]))
            yield Node(_describe(f"limits {host['nqn']}", _limits(host), _held(stats)))

    def _about(self, subsystem: Entry, method: str) -> list[Entry]:
        if method not in self._methods:
            return []
        try:
            return list(self._client.call(method, {"nqn": subsystem["nqn"]}))
        except RefusedError:  # It has been deleted since it was listed.
            return []

    def _subsystem(self, subsystem: Entry) -> Node:
        namespaces = subsystem.get("namespaces", [])
        groups = {namespace["anagrpid"] for namespace in namespaces if "anagrpid" in namespace}
        listeners = self._about(subsystem, "nvmf_subsystem_get_listeners") or [
            {"address": address} for address in subsystem["listen_addresses"]
        ]
        is_discovery = subsystem["subtype"] == "Discovery"
        return Node(
            _describe(
                subsystem["nqn"],
                not is_discovery and f"serial {subsystem['serial_number']}",
                "any host may connect" if subsystem["allow_any_host"] else "",
                not (subsystem["allow_any_host"] or subsystem["hosts"]) and "no host may connect",
                not (listeners or is_discovery) and "no listener",
            ),
            [
                *(_listener(listener, groups) for listener in listeners),
                *(_namespace(namespace, self._labels) for namespace in namespaces),
                *_hosts(subsystem),
                *_void_hosts(subsystem),
                *self._host_limits(subsystem),
                *_controllers(self._about(subsystem, "nvmf_subsystem_get_qpairs")),
            ],
        )

    def _title(self) -> str:
        name = self._client.call("spdk_get_version")["version"] if "spdk_get_version" in self._methods else ""
        facts: list[str] = []
        if "framework_start_init" in self._methods:
            facts.append("waiting for framework_start_init")
        if "framework_get_reactors" in self._methods:
            load = self._client.call("framework_get_reactors")
            cpus = " ".join(str(reactor["lcore"]) for reactor in load["reactors"])
            facts += [f"pid {load['pid']}", f"{plural(len(load['reactors']), 'reactor')} on cpu {cpus}"]
        return _describe(name or "weft", *facts)

    def _sections(self) -> Iterable[Node]:
        """What is wrong comes last, where a long tree leaves it on the screen."""
        for title, method, describe, shown_if_empty in (
            ("transports", "nvmf_get_transports", _transport, True),
            ("keys", "keyring_get_keys", _key, False),
            ("NVMe controllers", "bdev_nvme_get_controllers", _drive, False),
            ("bdevs", "bdev_get_bdevs", self._bdev, True),
            ("arrays", "bdev_raid_get_bdevs", self._array, False),
            ("stores", "bdev_lvol_get_lvstores", self._store, False),
            ("file systems", "bdev_get_file_space", _file_system, False),
            ("subsystems", "nvmf_get_subsystems", self._subsystem, True),
            ("moves", "nvmf_subsystem_get_moves", partial(_move, labels=self._labels), False),
            ("referrals", "nvmf_discovery_get_referrals", _referral, False),
            ("reservations", "nvmf_get_reservations", _reservations, False),
            ("saved, but not brought back yet", "framework_get_waiting", _waiting, False),
            ("the state cannot be saved", "framework_get_save_failure", _failure, False),
            ("the configuration file is not applied", "framework_get_reload_failure", _failure, False),
            ("refused connections", "nvmf_get_refusals", _refusal, True),
        ):
            if method not in self._methods:
                continue
            entries = self._entries(method)
            if method == "nvmf_get_subsystems" and all(each["subtype"] != "Discovery" for each in entries):
                yield Node("discovery: off")
            if entries:
                yield Node(title, [describe(entry) for entry in entries])
            elif shown_if_empty:
                yield Node(f"{title}: none")

    def tree(self) -> Node:
        return Node(self._title(), list(self._sections()))


def show(client: Client, args: argparse.Namespace) -> None:
    if isinstance(client, DryRunClient):
        raise CommandError("status depends on the target's answers, so it has no dry run")
    root = TreeBuilder(client).tree()
    branches = ("├─ ", "└─ ", "│  ") if sys.stdout.encoding.lower() == "utf-8" else ("|- ", "`- ", "|  ")
    print(printable(root.text), *_draw(root, branches), sep="\n")


def add_command(commands: "argparse._SubParsersAction[Any]") -> None:
    summary = "Show the configuration as a tree, with who is connected and who was refused."
    commands.add_parser("status", help=summary, description=summary).set_defaults(run=show)
