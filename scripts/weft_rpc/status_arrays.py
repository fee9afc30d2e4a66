"""What `status` says about mirrors, arrays that are not online, and moves."""

from datetime import timedelta
from typing import Any

from .display import plural

Entry = dict[str, Any]


def _progress(activity: str, progress: Entry) -> str:
    text = f"{activity} at {progress['percent']}%"
    if "seconds_left" in progress:
        text += f" with {timedelta(seconds=progress['seconds_left'])} left"
    return text


def facts(array: Entry) -> list[object]:
    if "mirror" not in array:
        return [array["raid_level"], array["state"]]
    slots, job = array["base_bdevs_list"], array.get("process") or array.get("check")
    repaired = array["mirror"]["repaired_blocks"]
    return [
        array["raid_level"],
        f"{sum(slot['state'] == 'in_sync' for slot in slots)} of {len(slots)} bases in sync",
        job and _progress(job["type"], job["progress"]),
        repaired and f"repaired {plural(repaired, 'block')}",
    ]


def slot_facts(slot: Entry, labels: dict[str, str]) -> list[object]:
    name = slot["name"] or slot.get("last_name") or slot.get("last_uuid")
    state = slot.get("state", "present" if slot["is_configured"] else "absent").replace("_", " ")
    put_out, errors = slot.get("times_put_out"), slot.get("read_errors")
    return [
        name and labels.get(name, name),
        state,
        put_out and f"put out {plural(put_out, 'time')}",
        "fault" in slot and f"last because {slot['fault']}",
        errors and plural(errors, "failed read"),
    ]


def alarms(array: Entry) -> list[str]:
    if "mirror" not in array:
        return [f"TROUBLE: {array['reason']}"]
    found = []
    states = {slot["state"] for slot in array["base_bdevs_list"]}
    scrub = array["mirror"].get("last_scrub", {})
    if states & {"failed", "absent"}:
        found.append(
            "WARNING: it is degraded; bring the base back, or replace it with bdev_raid_add_base_bdev"
        )
    elif "empty" in states:
        found.append("WARNING: it is degraded; give it a base with bdev_raid_add_base_bdev")
    if "stuck_at_block" in array.get("process", {}):
        block = array["process"]["stuck_at_block"]
        found.append(f"TROUBLE: no base can read block {block}, so the rebuild waits until a host writes it")
    for finding in "differing", "unreadable":
        if blocks := scrub.get(f"{finding}_blocks"):
            found.append(f"WARNING: its latest scrub found {plural(blocks, f'{finding} block')}")
    return found


def notable_moves(moves: list[Entry]) -> list[Entry]:
    """Each namespace's latest, unless that ended as it was asked to."""
    latest = {(move["nqn"], move["nsid"]): move for move in moves}
    return [move for move in latest.values() if move["state"] not in ("completed", "cancelled")]


def move_facts(move: Entry) -> list[object]:
    return [_progress(move["state"], move)]
