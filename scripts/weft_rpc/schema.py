"""Reads lib/mgmt/schema/*.json. The keys of a field or a method there are the attributes of its class here.

common.json holds what several methods share: errors by name, fields (taken with "use", and then amended) and
the members of objects. Each other file is one area, whose "errors" apply to all of its methods.

kinds.json lists the kinds of configured object in the order of loading. A method refers to an object by the
kind's name and a template for each part of its key, such as "namespace {nqn} {namespace.nsid}". In a
template, ~ marks a value whose letter case does not count, and ? one that may be absent. An address gives
three parts, a list gives one reference for each element, and a reference to an absent value is left out.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from .layout import SCHEMA_DIRECTORY

AREAS = (
    "bdev",
    "bdev_nvme",
    "bdev_stacked",
    "bdev_raid",
    "bdev_crypto",
    "bdev_lvol",
    "bdev_lvol_streams",
    "bdev_rbd",
    "bdev_faults",
    "nvmf",
    "nvmf_hosts",
    "nvmf_sharing",
    "nvmf_reservations",
    "nvmf_moves",
    "keyring",
    "sock",
    "framework",
    "monitoring",
    "log",
    "older",
    "tuning",
)
UNSIGNED_BITS = {"u8": 8, "u16": 16, "u32": 32, "u64": 64}


@dataclass(frozen=True)
class Refusal:
    """How a failure is answered. With no code, by its errno and the system's text for that."""

    code: int = 0
    message: str = ""  # {name} stands for a parameter; if empty, the system's text for the errno
    when: str = ""  # if given, the reference lists this refusal


@dataclass(frozen=True)
class Field:
    name: str
    type: str  # bool, u8 to u64, i32, enum, flags, string, strings, numbers, map, uuid, hex, object or json
    help: str = ""
    aliases: list[str] = field(default_factory=list)
    required: bool = False
    default: bool | int | str | None = None  # without one it is zero, and is not saved while it is
    zero_is_default: bool = False
    min: int = 0
    max: int | None = None
    bytes: int = 0  # of a hex field
    choices: dict[str, str] = field(default_factory=dict)  # name: C expression; or a list, to be numbered
    object: str = ""
    members: list["Field"] = field(default_factory=list)  # filled in from `object`

    new_nqn: bool = False  # an NQN that the call configures, so that weft_nqn_slip() must pass it
    # Accepted without effect, because SPDK or a program that drives it sends this. Any field that is not
    # listed is refused. Never for an option that bears on safety or data, unless it only qualifies another
    # that is unsupported.
    ignored: bool = False
    unsupported: str = ""  # the feature, which weft lacks, that any value but the default asks for
    refusal: Refusal | None = None  # for that or a bad new_nqn, in place of "Invalid parameters"
    scope: str = ""  # the only transport that it applies to
    unsaved: bool = False
    secret: bool = False  # never saved, logged or printed

    # Flags, by default --the-name; "positional"; or "mebibytes", a positional size that becomes blocks.
    # An object's members get flags of their own, unless the object has some, which list members to set.
    cli: str | None = None
    cli_off: str = ""  # flags that make a bool false
    cli_names: str = ""  # completion offers the target's "bdevs", "stores" or "volumes"
    cli_spaces: bool = False  # strings are separated by spaces, not commas
    cli_shorthands: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Method:
    name: str
    help: str
    params: list[Field]
    errors: dict[str, Refusal]  # by the handler's errno; "params" if they do not decode; "other"
    aliases: list[str] = field(default_factory=list)
    result: str = "`true`"
    phase: str = "runtime"  # or "startup", or "any"
    waits: bool = False  # later requests on its connection may overtake it
    ignored: bool = False  # it has no handler
    # What rpc.py shows of the result: "json"; "text", a string without its quotes; or "lines" of those.
    prints: str = ""

    # A method that is not ignored declares exactly one of these five.
    creates: str = ""
    changes: str = ""
    removes: str = ""
    query: bool = False  # it changes nothing
    transient: bool = False  # what it changes is not configuration

    # enum weft_relation explains these four.
    needs: list[str] = field(default_factory=list)
    claims: list[str] = field(default_factory=list)
    joins: str = ""
    uses: list[str] = field(default_factory=list)

    deleted_by: str = ""  # where the kind has several such methods
    remote: bool = False  # it may take seconds to fail
    dry_run: bool = False  # it touches nothing outside the process, so --check-config may run it

    @property
    def links(self) -> list[tuple[str, str]]:
        """Each relation, with its reference."""
        groups = {"needs": self.needs, "claims": self.claims, "joins": [self.joins], "uses": self.uses}
        return [(relation, each) for relation, group in groups.items() for each in group if each]


@dataclass(frozen=True)
class Kind:
    """struct weft_kind explains these."""

    name: str
    label: str
    title: str = ""  # for the reference, if the name will not do
    section: str = ""
    loads_with: str = ""  # the earlier kind whose rank it shares
    keyed_by_bdev: bool = False
    bdev_letter: str = ""
    bdev_count: str = ""


@dataclass(frozen=True)
class Area:
    title: str
    intro: str
    methods: list[Method]


class Schema:
    def __init__(self) -> None:
        self._common = _read("common")
        self.includes: list[str] = self._common["includes"]
        # Tuning for which weft has no method, and without which a saved configuration is still whole.
        self.skipped_in_files: list[str] = self._common["skipped_in_files"]
        # SPDK's sections that weft lacks. Only in these may a file call a method that weft does not know.
        self.other_sections: list[str] = self._common["other_sections"]
        self.objects = {
            name: [self._field(member) for member in members]
            for name, members in self._common["objects"].items()
        }
        self.kinds = {entry["name"]: Kind(**entry) for entry in _read("kinds")}
        self.areas = [self._area(_read(name)) for name in AREAS]
        self.methods = [method for area in self.areas for method in area.methods]

    def _refusal(self, entry: str | dict[str, Any]) -> Refusal:
        return Refusal(**(self._common["errors"][entry] if isinstance(entry, str) else entry))

    def _field(self, entry: dict[str, Any]) -> Field:
        keys = self._common["fields"][entry["use"]] | entry if "use" in entry else dict(entry)
        keys.pop("use", None)
        if isinstance(keys.get("choices"), list):
            is_flags = keys["type"] == "flags"
            keys["choices"] = {name: str(1 << i if is_flags else i) for i, name in enumerate(keys["choices"])}
        if "object" in keys:
            keys["members"] = self.objects[keys["object"]]
        if "refusal" in keys:
            keys["refusal"] = self._refusal(keys["refusal"])
        return Field(**keys)

    def _method(self, entry: dict[str, Any], area_errors: dict[str, Any]) -> Method:
        errors = {"params": "invalid_params", "other": "errno"} | area_errors | entry.get("errors", {})
        resolved: dict[str, Any] = {
            "params": [self._field(param) for param in entry.get("params", [])],
            "errors": {cause: self._refusal(refusal) for cause, refusal in errors.items()},
        }
        return Method(**(entry | resolved))

    def _area(self, entry: dict[str, Any]) -> Area:
        methods = [self._method(method, entry.get("errors", {})) for method in entry["methods"]]
        return Area(entry["title"], entry.get("intro", ""), methods)


def _read(name: str) -> Any:
    return json.loads((SCHEMA_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))


def spell(value: bool | int | str) -> str:
    """A default as people write it."""
    return value if isinstance(value, str) else json.dumps(value)
