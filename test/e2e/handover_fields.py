"""The fields that a release has written for the parts that a recorded handover cannot play back.

A successor takes a missing field for zero, so one that was renamed in both halves would pass every other
test, and yet be lost in an upgrade from that release.

With RECORD_FIELDS=1, a scene that has no list gets one, and a list loses what this run did not write. Zeroes
are not written, so delete as well whatever might be zero on another machine or at another moment.
"""

import os
from pathlib import Path

import parcels
from go_between import GoBetween
from recorded_handover import PARCELS

LISTS = Path(__file__).parent / "fixtures/handover-1-fields"
KINDS = {int: "number", str: "text", bytes: "bytes", parcels.Descriptor: "descriptor"}


def upgrade_checking_fields(daemon, scene, parts, *more):
    """As Daemon.upgrade(). The named parts must have every field of the scene's list."""
    with GoBetween(daemon, *more) as upgrade:
        written = {
            f"{step}/{path} {KINDS[type(value)]}"
            for step in PARCELS
            for path, (_, value) in parcels.decode(upgrade.hold(step).read()).walk()
            if path.partition("/")[0] in parts
        }
        assert upgrade.finish(), f"the upgrade failed:\n{daemon.log[-2000:]}"
    path = LISTS / f"{scene}.txt"
    if os.environ.get("RECORD_FIELDS"):
        steady = written.intersection(path.read_text().splitlines()) if path.exists() else written
        path.write_text("".join(f"{field}\n" for field in sorted(steady)))
    missing = set(path.read_text().splitlines()) - written
    assert not missing, f"format 1 has fields that are no longer written: {sorted(missing)}"
