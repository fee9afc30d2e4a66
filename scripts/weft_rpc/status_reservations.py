"""What `status` says about a namespace's reservations."""

import shlex
from typing import Any

Entry = dict[str, Any]


def _registrant(registrant: Entry) -> str:
    role = "held by" if registrant["holder"] else "registered:"
    facts = [f"host ID {registrant['hostid']}", f"key {registrant['key']}"]
    facts.append("connected" if registrant["connected"] else "not connected")
    if not registrant["admitted"]:
        facts.append("no longer admitted")
    return f"{role} {registrant['host']}, {', '.join(facts)}"


def _trouble(entry: Entry) -> list[str]:
    """A reservation that shuts hosts out in favour of hosts that are not there."""
    holders = [each for each in entry["registrants"] if each["holder"]]
    if not holders or any(each["connected"] and each["admitted"] for each in holders):
        return []
    absence = "not connected" if any(each["admitted"] for each in holders) else "no longer admitted"
    who = "its holder is" if len(holders) == 1 else "its holders are"
    method, *host = (
        ("nvmf_ns_remove_registrant", holders[0]["host"])
        if len(holders) == 1
        else ("nvmf_ns_clear_reservations",)
    )
    cure = shlex.join([method, entry["nqn"], str(entry["nsid"]), *host])
    return [f"TROUBLE: {who} {absence}, and the reservation stays; to end it: {cure}"]


def describe(entry: Entry) -> tuple[str, list[str]]:
    """A heading for one entry of nvmf_get_reservations, and the lines below it."""
    kind = "not reserved" if entry["type"] == "none" else entry["type"].replace("_", " ")
    fate = "kept through a restart" if entry["persistent"] else "lost at a restart"
    heading = f"{entry['nqn']} namespace {entry['nsid']}: {kind}, generation {entry['generation']}, {fate}"
    return heading, [*map(_registrant, entry["registrants"]), *_trouble(entry)]
