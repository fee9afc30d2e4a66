"""What `status` says about stores and their volumes."""

from typing import Any

from .display import plural, size

Entry = dict[str, Any]

NEARLY_FULL = 0.9  # as in examples/monitoring/alerts.yml


def capacity(store: Entry) -> int:
    return int(store["total_data_clusters"] * store["cluster_size"])


def free(store: Entry) -> int:
    return int(store["free_clusters"] * store["cluster_size"])


def store_facts(store: Entry) -> list[object]:
    return [
        store["read_only"] and "read-only",
        f"{size(free(store))} free of {size(capacity(store))}",
        f"{size(store['written_bytes'])} written",
        store["reserved_bytes"] and f"{size(store['reserved_bytes'])} reserved",
        f"{size(store['provisioned_bytes'])} provisioned",
    ]


def store_alarms(store: Entry, volumes: list[Entry]) -> list[str]:
    """A store that thick volumes fill is as it should be."""
    alarms = []
    can_run_out = any(each["is_thin_provisioned"] and not each["is_read_only"] for each in volumes)
    if can_run_out and free(store) < (1 - NEARLY_FULL) * capacity(store):
        alarms.append(
            "WARNING: it is nearly full, and thin volumes' writes fail once it is; "
            "delete a snapshot or a volume, or grow the store"
        )
    if store["refused_writes"]:
        refused = plural(store["refused_writes"], "write")
        alarms.append(f"WARNING: it has refused {refused} for lack of space since it was opened")
    return alarms


def _kind(volume: Entry) -> str:
    if volume["is_snapshot"]:
        return "snapshot"
    return ("read-only " if volume["is_read_only"] else "") + (
        "thin" if volume["is_thin_provisioned"] else "thick"
    )


def volume_facts(volume: Entry, parent: str | None) -> list[object]:
    return [
        _kind(volume),
        size(volume["size"]),
        f"{size(volume['written_bytes'])} written",
        parent and f"over {parent}",
    ]


def volume_alarms(volume: Entry) -> list[str]:
    alarms = {
        "is_damaged": "part of its map is lost, and reads there fail until it is written; the log says where",
        "is_degraded": "it has no bdev, because its outside parent is missing or another bdev has its UUID",
    }
    return [f"TROUBLE: {text}" for flag, text in alarms.items() if volume[flag]]
