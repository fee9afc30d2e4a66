"""The README's first command, followed to the letter."""

import os
import re
import select
import signal
import subprocess

from daemon import ROOT
from guest import MIB, run
from guest_target import NQN
from initiator import Controller, size_of
from load import check_data
from waiting import DEADLINE

QUICKSTART = ROOT / "scripts/quickstart.sh"


def test_the_printed_commands_connect_and_stop():
    modprobe, connect, disconnect, kill = re.findall(r"^  (\w.*)$", run(QUICKSTART), re.MULTILINE)[-4:]
    process = os.pidfd_open(int(kill.split()[1]))
    try:
        again = subprocess.run([QUICKSTART], capture_output=True, text=True, check=False, timeout=DEADLINE)
        assert again.returncode != 0
        assert "the target did not start" in again.stderr

        run("sh", "-c", f"{modprobe} && {connect}")
        device = Controller.find(NQN).namespace(1)
        assert size_of(device) == 256 * MIB
        check_data(device)
        run("sh", "-c", f"{disconnect} && {kill}")
        assert select.select([process], [], [], DEADLINE)[0], "the target did not stop"
    except BaseException:
        run("sh", "-c", disconnect)
        signal.pidfd_send_signal(process, signal.SIGKILL)
        raise
    finally:
        os.close(process)
