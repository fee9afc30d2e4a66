"""The lists that construct_nvmf_subsystem takes as single arguments."""

import argparse
from collections.abc import Callable
from typing import Any


def _address(text: str) -> dict[str, str]:
    pairs = [word.partition(":") for word in text.split()]
    if not all(colon for _, colon, _ in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 'trtype:TCP traddr:127.0.0.1 trsvcid:4420'")
    return {name.lower(): value for name, _, value in pairs}


def _namespace(word: str) -> dict[str, Any]:
    name, _, nsid = word.rpartition(":")
    return {"bdev_name": name, "nsid": int(nsid)} if name and nsid.isdecimal() else {"bdev_name": word}


LISTS: dict[str, Callable[[str], list[Any]]] = {
    "listen_addresses": lambda text: [_address(each) for each in text.split(",") if each.strip()],
    "hosts": str.split,
    "namespaces": lambda text: [_namespace(word) for word in text.split()],
}
