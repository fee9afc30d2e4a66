"""backup, restore and check_backup, which copy a snapshot to a file and make a volume from such files."""

import argparse
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from uuid import UUID

from . import status_stores
from .backup_format import (
    BATCH_BYTES_MAX,
    BATCH_RANGES_MAX,
    Header,
    Range,
    Reader,
    Writer,
    check_chain,
    data_bytes,
    encode_ranges,
)
from .client import Client, CommandError, SocketClient, Stream
from .completion import suggest_names
from .display import bdev_label, printable, size

# A store gives out space in pieces of this size, so leaving out smaller runs of zeroes would save it none.
PIECE_BYTES = 64 << 10
ZEROES = memoryview(bytes(PIECE_BYTES))
NAME_BYTES_MAX = 63

Json = dict[str, Any]


def _live(client: Client) -> SocketClient:
    if not isinstance(client, SocketClient):
        raise CommandError("this command depends on the target's answers, so it has no dry run")
    return client


@contextmanager
def _handling_data(path: str) -> Iterator[ExitStack]:
    """Keeps the data out of core dumps. What is put on the stack is also done after SIGTERM or SIGHUP."""
    with suppress(OSError):
        Path("/proc/self/coredump_filter").write_text("0")
    try:
        with ExitStack() as stack:
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, lambda number, _: sys.exit(128 + number))
                    stack.callback(signal.signal, number, signal.SIG_DFL)
            yield stack
    except OSError as error:
        raise CommandError(f"{error.filename or path}: {error.strerror or error}") from None


# Backing up ------------------------------------------------------------------------------------------------


def _changes(client: Client, page: Json) -> Iterator[Range]:
    """Goes on by UUID, since a name may pass to another snapshot meanwhile."""
    params = {"name": page["uuid"], "since": page.get("since")}
    while True:
        yield from (Range(each["offset"], each["length"], each["zero"]) for each in page["ranges"])
        if "next_offset" not in page:
            return
        page = client.call("bdev_lvol_get_changes", params | {"offset": page["next_offset"]})


def _pieces(changes: Iterable[Range]) -> Iterator[Range]:
    for change in changes:
        if change.zero:
            yield change
            continue
        for start in range(change.offset - change.offset % PIECE_BYTES, change.end, PIECE_BYTES):
            offset = max(start, change.offset)
            yield Range(offset, min(start + PIECE_BYTES, change.end) - offset)


def _batches(pieces: Iterable[Range]) -> Iterator[list[Range]]:
    batch: list[Range] = []
    taken = 0
    for piece in pieces:
        needed = 0 if piece.zero else piece.length
        if len(batch) == BATCH_RANGES_MAX or taken + needed > BATCH_BYTES_MAX:
            yield batch
            batch, taken = [], 0
        batch.append(piece)
        taken += needed
    if batch:
        yield batch


def _joined(ranges: Iterable[Range]) -> list[Range]:
    joined: list[Range] = []
    for each in ranges:
        if joined and joined[-1].end == each.offset and joined[-1].zero == each.zero:
            joined[-1] = joined[-1]._replace(length=joined[-1].length + each.length)
        else:
            joined.append(each)
    return joined


def _asked_ahead(stream: Stream, batches: Iterable[list[Range]]) -> Iterator[list[Range]]:
    """The target reads each batch while the one before it is being stored."""
    asked = None
    for batch in batches:
        if wanted := _joined(piece for piece in batch if not piece.zero):
            stream.send(encode_ranges(wanted))
        if asked:
            yield asked
        asked = batch
    if asked:
        yield asked


def _sift(batch: list[Range], data: bytearray) -> tuple[list[Range], list[memoryview]]:
    """Finds the pieces that hold only zeroes, and gives the data of the others."""
    ranges, kept, position = [], [], 0
    for piece in batch:
        is_zero = piece.zero or data.startswith(ZEROES[: piece.length], position)
        ranges.append(Range(piece.offset, piece.length, is_zero))
        if not is_zero:
            kept.append(memoryview(data)[position : position + piece.length])
        position += 0 if piece.zero else piece.length
    return ranges, kept


def _copy_out(client: SocketClient, first_page: Json, writer: Writer) -> int:
    """Returns how much data it has stored."""
    buffer, stored = bytearray(BATCH_BYTES_MAX), 0
    with client.stream("bdev_lvol_read_stream", {"name": first_page["uuid"]}) as stream:
        for batch in _asked_ahead(stream, _batches(_pieces(_changes(client, first_page)))):
            stream.receive_into(memoryview(buffer)[: data_bytes(batch)])
            ranges, kept = _sift(batch, buffer)
            if ranges := _joined(each for each in ranges if "since" in first_page or not each.zero):
                writer.add(ranges, kept)
            stored += data_bytes(ranges)
        stream.send(encode_ranges([]))
    writer.finish()
    return stored


def _refuse_to_replace(path: str) -> None:
    if os.path.lexists(path):
        raise CommandError(f"{path} exists, and a backup replaces no file")


@contextmanager
def _new_file(path: str) -> Iterator[BinaryIO]:
    """It gets its name only when it is whole and durable."""
    _refuse_to_replace(path)
    with ExitStack() as stack:
        directory = os.open(os.path.dirname(path) or ".", os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, directory)
        partial = Path(f"{path}.{os.urandom(4).hex()}.partial")
        stack.callback(partial.unlink, missing_ok=True)
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            yield file
            file.flush()
            os.fsync(file)
        _refuse_to_replace(path)
        partial.rename(path)
        os.fsync(directory)


def _describe(path: str, header: Header, stored: int) -> str:
    extent = f"the changes since {header.since}" if header.since else "full"
    snapshot = f"{header.name} ({header.snapshot}, {size(header.size)})"
    return printable(f"{path}: {snapshot}, {extent}, {size(stored)} of data")


def _backup(client: Client, args: argparse.Namespace) -> None:
    client = _live(client)
    page = client.call("bdev_lvol_get_changes", {"name": args.snapshot, "since": args.since})
    [bdev] = client.call("bdev_get_bdevs", {"name": page["uuid"]})
    since = UUID(page["since"]) if "since" in page else None
    header = Header(bdev["block_size"], page["size"], UUID(page["uuid"]), since, bdev_label(bdev))
    with _handling_data(args.file), _new_file(args.file) as file:
        stored = _copy_out(client, page, Writer(file, header))
    print(_describe(args.file, header, stored))


# Restoring -------------------------------------------------------------------------------------------------


def _open(paths: list[str], stack: ExitStack) -> list[Reader]:
    return [Reader(stack.enter_context(Path(path).open("rb"))) for path in paths]


def _check(reader: Reader) -> int:
    """Returns how much data the file has."""
    try:
        return sum(len(data) for _, data in reader.batches())
    except OSError as error:
        raise CommandError(f"{reader.path}: {error.strerror}") from None


def _find_place(client: Client, alias: str) -> tuple[Json, str]:
    """The store of a new volume, and its name there. Either name may have a slash."""
    stores = [each for each in client.call("bdev_lvol_get_lvstores") if alias.startswith(each["name"] + "/")]
    if not stores:
        raise CommandError(f"{alias} does not begin with the name of a store: give STORE/NAME")
    store = max(stores, key=lambda each: len(each["name"]))
    name = alias[len(store["name"]) + 1 :]
    if not 0 < len(os.fsencode(name)) <= NAME_BYTES_MAX:
        raise CommandError(f"a volume's name has 1 to {NAME_BYTES_MAX} bytes")
    if any(each["name"] == name for each in client.call("bdev_lvol_get_lvols", {"lvs_uuid": store["uuid"]})):
        raise CommandError(f"{alias} exists, and a restore only makes a new volume")
    return store, name


def _copy_in(client: SocketClient, volume: str, readers: list[Reader]) -> None:
    with client.stream("bdev_lvol_write_stream", {"name": volume}) as stream:
        older_size = 0
        for reader in readers:
            newer_size = reader.header.size
            if newer_size < older_size:
                stream.send(encode_ranges([Range(newer_size, older_size - newer_size, zero=True)]))
            older_size = newer_size
            for ranges, data in reader.batches():
                stream.send(encode_ranges(ranges))
                stream.send(data)
        stream.send(encode_ranges([]))


def _delete_unfinished(client: Client, alias: str) -> None:
    with suppress(CommandError):  # The first failure is the one to tell of.
        client.call("bdev_lvol_delete", {"name": alias})


def _make_volume(client: SocketClient, store: Json, name: str, readers: list[Reader]) -> str:
    """It gets its name only when it is whole and durable."""
    sizes = [reader.header.size for reader in readers]
    interim = f"restoring-{os.urandom(4).hex()}"
    params = {"uuid": store["uuid"], "lvol_name": interim, "size": max(sizes), "thin_provision": True}
    with ExitStack() as undo:
        undo.callback(_delete_unfinished, client, f"{store['name']}/{interim}")
        volume: str = client.call("bdev_lvol_create", params)
        _copy_in(client, volume, readers)
        if sizes[-1] < max(sizes):
            client.call("bdev_lvol_resize", {"name": volume, "size": sizes[-1]})
        client.call("bdev_lvol_rename", {"old_name": volume, "new_name": name})
        undo.pop_all()
    return volume


def _restore(client: Client, args: argparse.Namespace) -> None:
    client = _live(client)
    store, name = _find_place(client, args.volume)
    with _handling_data("a backup") as stack:
        readers = _open(args.files, stack)
        check_chain(readers)
        needed, free = max(map(_check, readers)), status_stores.free(store)
        if needed > free:
            raise CommandError(f"the data takes {size(needed)} or more, and the store has {size(free)} free")
        print(_make_volume(client, store, name, readers))
    if (block_size := readers[-1].header.block_size) != store["block_size"]:
        print(
            f"warning: the volume has blocks of {store['block_size']} bytes, and the snapshot had "
            f"{block_size}; a partition table or a file system may depend on that",
            file=sys.stderr,
        )


def _check_backup(client: Client, args: argparse.Namespace) -> None:
    with _handling_data("a backup") as stack:
        readers = _open(args.files, stack)
        if len(readers) > 1:
            check_chain(readers)
        lines = [_describe(reader.path, reader.header, _check(reader)) for reader in readers]
    print(*lines, sep="\n")


def add_commands(commands: "argparse._SubParsersAction[Any]") -> None:
    def add_command(name: str, summary: str, **defaults: Any) -> Any:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(**defaults)
        return parser.add_argument

    add = add_command("backup", "Copy a snapshot, or its changes since another, to a new file.", run=_backup)
    suggest_names(add("snapshot", help="By UUID or as STORE/NAME. It may be exported."), "volumes")
    add("file", help="The file to create.")
    since = add("-s", "--since", metavar="SNAPSHOT", help="Store only what differs from this older one.")
    suggest_names(since, "volumes")

    chain = "A full backup, and then any increments from oldest to newest."
    add = add_command("restore", "Make a new thin volume from backups, and print its UUID.", run=_restore)
    suggest_names(add("volume", help="The new volume, as STORE/NAME."), "stores")
    add("files", nargs="+", metavar="file", help=chain)

    summary = "Check and describe a backup, or a chain of them. This needs no target."
    add = add_command("check_backup", summary, run=_check_backup, needs_target=False)
    add("files", nargs="+", metavar="file", help=f"{chain} Or any one file.")
