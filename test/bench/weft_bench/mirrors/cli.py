"""From the command line to the tables."""

import os
import tempfile

from ..options import within
from ..volumes.cli import common_flags, run
from . import copies, rates

EXPERIMENTS = {
    "mirror": rates.mirror,
    "crypto": rates.crypto,
    "bitmap": rates.bitmap,
    "rebuild": copies.rebuild,
    "move": copies.move,
    "return": copies.returning,
}


def main() -> int:
    parser = common_flags("mirrors, moves and encryption", EXPERIMENTS)
    parser.add_argument(
        "--missed-mib", type=within(int, 1, 1 << 20), default=1024, help="written in return (1024)"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="weft-bench-") as records:
        os.environ["XDG_STATE_HOME"] = records  # where weft would otherwise leave records of these disks
        return run(args, EXPERIMENTS)
