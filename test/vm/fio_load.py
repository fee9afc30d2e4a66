"""Many commands in flight, for as long as a test does something else."""

import json
import subprocess
from pathlib import Path
from typing import Any

from initiator import block_attribute
from waiting import DEADLINE, wait_until

OPTIONS = (
    "--name=load --thread --ioengine=libaio --direct=1 --iodepth=16 --size=4M --time_based --runtime=1h"
    " --rw=randwrite --bssplit=4k/60:16k/30:128k/10 --randrepeat=0 --output-format=json"
    " --verify=crc32c --verify_backlog=16 --verify_fatal=1 --verify_state_save=0"
)
READS_THAT_SHOW_PROGRESS = 48


class FioLoad:
    """Writes and checks data from before the block begins until after it ends. No command may fail."""

    def __init__(self, device: Path) -> None:
        self._device = device

    def __enter__(self) -> "FioLoad":
        command = ["fio", *OPTIONS.split(), f"--filename={self._device}"]
        self._fio = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.wait_for_progress()
        return self

    def __exit__(self, failure: object, *_: Any) -> None:
        try:
            if not failure:
                self.wait_for_progress()
        finally:
            self._fio.terminate()
        if not failure:
            output = self._fio.communicate(timeout=DEADLINE)[0]
            [job] = json.loads(output[output.index("{") :])["jobs"]
            assert job["error"] == 0, output

    def wait_for_progress(self) -> None:
        def reads() -> int:
            assert self._fio.poll() is None, f"fio has stopped:\n{self._fio.communicate()[0]}"
            return int(block_attribute(self._device, "stat").split()[0])

        goal = reads() + READS_THAT_SHOW_PROGRESS
        wait_until(lambda: reads() >= goal, "fio to read back what it wrote")
