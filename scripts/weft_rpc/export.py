"""export and unexport, which share a file, a device or a volume in one command and take it back."""

import argparse
import hashlib
import ipaddress
import os
import re
import shlex
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

from .client import Client, CommandError, DryRunClient, RefusedError
from .completion import suggest_names
from .display import printable

# The mark of the bdevs that are ours to change and delete.
NAME_PREFIX = "export-"
SERIAL_LENGTH = 20
SANDBOX_ADVICE = "it is read-only just for the target: with `systemctl edit weft`, add it to ReadWritePaths="

Json = dict[str, Any]


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a numeric IP address") from None


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 1 << 16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)


def _path(text: str) -> str:
    """Links stay as they are: /dev/disk/by-id/... outlasts a reboot, and what it points to may not."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    path = os.path.join(os.getcwd(), text) if ".." in text.split("/") else os.path.abspath(text)
    if path.encode(errors="replace").decode() != path:
        raise argparse.ArgumentTypeError("the path is not UTF-8: rename it, or give a link to it")
    return path


def _bdev_name(path: str) -> str:
    stem = re.sub(r"[^\w.-]", "_", os.path.basename(path), flags=re.ASCII)[:64]
    return f"{NAME_PREFIX}{stem}-{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"


def _file_details(bdev: Json) -> Json:
    details = bdev.get("driver_specific", {})
    return details.get("aio") or details.get("uring") or {}


def _has_open(details: Json, path: str) -> bool | None:
    """Whether the bdev has the file that is at this path now; None if that is gone, or out of sight."""
    try:
        now = os.stat(path)
        if "inode" not in details:
            return os.path.samefile(details["filename"], path)
    except OSError:
        return None
    numbers = (now.st_rdev, 0) if stat.S_ISBLK(now.st_mode) else (now.st_dev, now.st_ino)
    return numbers == (details["device"], details["inode"])


def _refuse_dry_run(client: Client) -> None:
    if isinstance(client, DryRunClient):
        raise CommandError("this command depends on the target's answers, so it has no dry run")


def _find_volume(client: Client, name: str) -> Json:
    bdev: Json = client.call("bdev_get_bdevs", {"name": name})[0]
    if "lvol" not in bdev["driver_specific"]:
        raise CommandError(f"{name} is a bdev, but not a volume")
    return bdev


def _names_volume(client: Client, name: str) -> bool:
    with suppress(CommandError):
        return bool(_find_volume(client, name))
    return False


def _find_bdev(client: Client, path: str) -> Json | None:
    """The one that an earlier export made. Any other on this file is an error."""
    bdevs: list[Json] = [
        bdev
        for bdev in client.call("bdev_get_bdevs")
        if (details := _file_details(bdev)) and (details["filename"] == path or _has_open(details, path))
    ]
    ours = [bdev for bdev in bdevs if bdev["name"].startswith(NAME_PREFIX)]
    if bdevs and not ours:
        raise CommandError(f"{path} is the bdev {bdevs[0]['name']}, which export did not make")
    return ours[0] if ours else None


def _serial_number(bdev: Json) -> str:
    return str(bdev["uuid"]).replace("-", "")[:SERIAL_LENGTH]


def _find_subsystem(client: Client, bdev: Json) -> Json | None:
    subsystems: list[Json] = client.call("nvmf_get_subsystems")
    for subsystem in subsystems:
        if any(namespace["bdev_name"] == bdev["name"] for namespace in subsystem.get("namespaces", [])):
            return subsystem
    return None


class Export:
    """Makes what is missing. `undo` gathers the calls that take it away again."""

    def __init__(self, client: Client, args: argparse.Namespace, undo: ExitStack) -> None:
        self._client = client
        self._args = args
        self._undo = undo

    def _change(self, method: str, params: Json, opposite: str, opposite_params: Json) -> None:
        self._client.call(method, params)
        self._undo.callback(self._take_back, opposite, opposite_params)

    def _take_back(self, method: str, params: Json) -> None:
        with suppress(CommandError, OSError):  # The first failure is the one to tell of.
            self._client.call(method, params)

    def _conflict(self, how: str) -> CommandError:
        return CommandError(
            f"{self._args.path or self._args.volume} is already exported {how}; unexport it first"
        )

    def volume(self) -> Json:
        args = self._args
        if args.block_size:
            raise CommandError("a volume has the block size of its store")
        bdev = _find_volume(self._client, args.volume)
        if subsystem := _find_subsystem(self._client, bdev):
            is_read_only = any(namespace.get("read_only") for namespace in subsystem["namespaces"])
            if bdev["supported_io_types"]["write"] and is_read_only != args.read_only:
                raise self._conflict("for writing" if args.read_only else "read-only")
        return bdev

    def bdev(self) -> Json:
        args = self._args
        if bdev := _find_bdev(self._client, args.path):
            if _has_open(_file_details(bdev), args.path) is False:
                raise self._conflict("as a file that has since been replaced")
            if _file_details(bdev).get("readonly", False) != args.read_only:
                raise self._conflict("for writing" if args.read_only else "read-only")
            if args.block_size not in (None, bdev["block_size"]):
                raise self._conflict(f"with blocks of {bdev['block_size']} bytes")
            return bdev
        name = {"name": _bdev_name(args.path)}
        params = name | {"filename": args.path, "block_size": args.block_size, "readonly": args.read_only}
        with suppress(RefusedError):  # --rpcs-allowed may have been written before there was this method.
            self._client.call("bdev_skip_examine", name)  # Hosts may have written a store on it.
        try:
            self._change("bdev_aio_create", params, "bdev_aio_delete", name)
        except CommandError as error:
            if (
                "Read-only file system" in str(error)
                and os.path.isfile(args.path)
                and os.access(args.path, os.W_OK)
            ):
                raise CommandError(f"{error}; {SANDBOX_ADVICE}") from None
            if _names_volume(self._client, os.path.relpath(args.path)):
                raise CommandError(f"{error}; to export the volume of that name, give --volume") from None
            raise
        return dict(self._client.call("bdev_get_bdevs", name)[0])

    def subsystem(self, bdev: Json) -> Json:
        args = self._args
        if subsystem := _find_subsystem(self._client, bdev):
            if args.nqn not in (None, subsystem["nqn"]):
                raise self._conflict(f"as {subsystem['nqn']}")
            if len(subsystem["namespaces"]) > 1:
                raise self._conflict(f"in {subsystem['nqn']}, whose other disks would be shared too")
            if args.hosts and subsystem["allow_any_host"]:
                raise self._conflict("to any host")
            return subsystem
        # The bdev's UUID is the same whenever this file is opened, and so these are too.
        nqn = {"nqn": args.nqn or f"nqn.2014-08.org.nvmexpress:uuid:{bdev['uuid']}"}
        params = nqn | {"serial_number": _serial_number(bdev), "allow_any_host": not args.hosts}
        self._change("nvmf_create_subsystem", params, "nvmf_delete_subsystem", nqn)
        namespace = {"bdev_name": bdev["name"]} | (
            {"read_only": True} if args.volume and args.read_only else {}
        )
        self._client.call("nvmf_subsystem_add_ns", nqn | {"namespace": namespace})
        return dict(self._client.call("nvmf_get_subsystems", nqn)[0])

    def admit_hosts(self, subsystem: Json) -> None:
        admitted = {host["nqn"] for host in subsystem["hosts"]}
        for host in dict.fromkeys(self._args.hosts):
            if host not in admitted:
                params = {"nqn": subsystem["nqn"], "host": host}
                self._change("nvmf_subsystem_add_host", params, "nvmf_subsystem_remove_host", params)

    def listen(self, subsystem: Json) -> None:
        """Comes last, so that hosts never see an export that is then taken back."""
        args, trtype = self._args, self._args.trtype.upper()
        address = {
            "trtype": trtype,
            "adrfam": f"IPv{args.address.version}",
            "traddr": str(args.address),
            "trsvcid": str(args.port),
        }
        if any(address.items() <= listener.items() for listener in subsystem["listen_addresses"]):
            return
        if all(transport["trtype"] != trtype for transport in self._client.call("nvmf_get_transports")):
            self._client.call("nvmf_create_transport", {"trtype": trtype})
        self._client.call("nvmf_subsystem_add_listener", {"nqn": subsystem["nqn"], "listen_address": address})


def _admitted(subsystem: Json) -> Iterator[str]:
    """With what earlier commands have added."""
    addresses = list(dict.fromkeys(listener["traddr"] for listener in subsystem["listen_addresses"]))
    if subsystem["allow_any_host"]:
        if all(ipaddress.ip_address(address).is_loopback for address in addresses):
            yield "admits any host NQN, so every user of this machine can use the disk; see --host"
        else:
            yield f"warning: admits any host that reaches {' or '.join(addresses)}; see --host"
    elif not subsystem["hosts"]:
        yield "admits no host; see --host"
    else:
        for host in subsystem["hosts"]:
            has_key = "psk" in host or "dhchap_key" in host
            yield f"admits {host['nqn']}, " + (
                "with its key" if has_key else "and anyone who claims that NQN"
            )


def _export(client: Client, args: argparse.Namespace) -> None:
    _refuse_dry_run(client)
    with ExitStack() as undo:
        export = Export(client, args, undo)
        subsystem = export.subsystem(export.volume() if args.path is None else export.bdev())
        export.admit_hosts(subsystem)
        export.listen(subsystem)
        undo.pop_all()
    for line in _admitted(client.call("nvmf_get_subsystems", {"nqn": subsystem["nqn"]})[0]):
        print(printable(line), file=sys.stderr)
    address = socket.gethostname() if args.address.is_unspecified else str(args.address)
    words = [
        "nvme",
        "connect",
        "-t",
        args.trtype,
        "-a",
        address,
        "-s",
        str(args.port),
        "-n",
        subsystem["nqn"],
    ]
    hosts = args.hosts or [host["nqn"] for host in subsystem["hosts"] if not subsystem["allow_any_host"]]
    for identity in [["-q", host] for host in dict.fromkeys(hosts)] or [[]]:
        print(shlex.join(words + identity))


def _unexport_volume(client: Client, name: str) -> None:
    bdev = _find_volume(client, name)
    subsystem = _find_subsystem(client, bdev)
    if not subsystem:
        raise CommandError(f"{name} is not exported")
    nqn = {"nqn": subsystem["nqn"]}
    waiting = [call["params"] for call in client.call("framework_get_waiting")]
    # A subsystem that `export` did not make has settings that it could not give it again.
    if (
        subsystem["serial_number"] != _serial_number(bdev)
        or len(subsystem["namespaces"]) > 1
        or any("namespace" in each and each["nqn"] == nqn["nqn"] for each in waiting)
    ):
        [nsid] = [each["nsid"] for each in subsystem["namespaces"] if each["bdev_name"] == bdev["name"]]
        client.call("nvmf_subsystem_remove_ns", nqn | {"nsid": nsid})
    else:
        client.call("nvmf_delete_subsystem", nqn)


def _unexport(client: Client, args: argparse.Namespace) -> None:
    _refuse_dry_run(client)
    if args.path is None:
        _unexport_volume(client, args.volume)
        return
    bdev = _find_bdev(client, args.path)
    # The saved state may hold an export whose file is missing.
    waiting = {call["object"]: call["params"] for call in client.call("framework_get_waiting")}
    name = bdev["name"] if bdev else _bdev_name(args.path)
    if not bdev and f"bdev {name}" not in waiting:
        raise CommandError(f"{args.path} is not exported")
    disks = [
        (each["nqn"], each["namespace"]["bdev_name"]) for each in waiting.values() if "namespace" in each
    ]
    for subsystem in client.call("nvmf_get_subsystems"):
        disks += [(subsystem["nqn"], namespace["bdev_name"]) for namespace in subsystem.get("namespaces", [])]
    for nqn in {nqn for nqn, disk in disks if disk == name} - {nqn for nqn, disk in disks if disk != name}:
        client.call("nvmf_delete_subsystem", {"nqn": nqn})
    client.call("bdev_aio_delete", {"name": name})


def add_commands(commands: "argparse._SubParsersAction[Any]") -> None:
    def add_command(name: str, run: Any, summary: str) -> Any:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=run)
        add = parser.add_mutually_exclusive_group(required=True).add_argument
        add("path", nargs="?", type=_path, help="A file or a block device.")
        suggest_names(add("-V", "--volume", help="A volume instead, by UUID or as STORE/NAME."), "volumes")
        return parser

    add = add_command(
        "export", _export, "Share a file, device or volume, and print whom it admits and how to connect."
    ).add_argument
    add("-a", "--address", type=_address, default="127.0.0.1", help="Where to listen. Default: %(default)s.")
    add("-s", "--port", type=_port, default=4420, help="The port there. Default: %(default)s.")
    add("-t", "--trtype", type=str.lower, choices=["tcp", "rdma"], default="tcp", help="Default: tcp.")
    add("-n", "--nqn", help="The new subsystem's NQN. Default: one that is always the same for this disk.")
    add(
        "--host",
        dest="hosts",
        action="append",
        default=[],
        metavar="NQN",
        help="Admit this host; may be repeated. Default: any host.",
    )
    add("-r", "--read-only", action="store_true", help="Hosts cannot write.")
    add(
        "-b", "--block-size", type=int, metavar="BYTES", help="Default: the smallest that the storage allows."
    )
    add_command(
        "unexport",
        _unexport,
        "Disconnect the hosts of an export, and close its file or device. A volume stays.",
    )
