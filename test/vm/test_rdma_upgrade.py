"""A live upgrade under Linux over RDMA, whose connections cannot cross."""

import re
import time

import pytest

from go_between import GoBetween
from load import Load, check_data
from perf import endless_io
from rdma_target import RdmaTarget
from soft_rdma import SoftDevice
from waiting import DEADLINE

RESET = "resetting controller due to persistent internal error"


@pytest.mark.reconnects
@pytest.mark.parametrize("provider", ["rxe", pytest.param("siw", marks=pytest.mark.soak)])
def test_linux_goes_on_after_a_failed_upgrade_and_comes_straight_back_after_one_that_works(
    provider, kernel_log
):
    with SoftDevice(provider) as device, RdmaTarget(device) as target:
        target.add_malloc(1)
        with (
            target.connect(reconnect_delay=int(DEADLINE)) as controller,
            Load(controller.namespace(1), pause=0.02) as load,
        ):
            cntlid = int(controller.attribute("cntlid"))
            with GoBetween(target.daemon) as upgrade:
                upgrade.hold("state")
                time.sleep(0.1)  # for commands to arrive meanwhile
                upgrade.successor.kill()
                assert not upgrade.finish()
            load.wait_for_progress()
            assert int(controller.attribute("cntlid")) == cntlid

            requests = target.device_statistics()[device.name]["requests"]
            load.longest_round = 0
            kernel_log.excuse(RESET)
            target.daemon.upgrade()
            assert target.device_statistics()[device.name]["requests"] >= requests
            load.wait_for_progress()
            assert int(controller.attribute("cntlid")) == cntlid + 1
            queues = int(controller.attribute("queue_count"))
            print(f"the longest write and read took {load.longest_round:.2f} s")
        assert re.search(f"closed {queues} RDMA queues.* of 1 controllers .*, 1 did", target.daemon.log)
        assert [line for line in kernel_log.lines() if RESET in line]
        assert not [line for line in kernel_log.lines() if "Reconnecting" in line or "timeout" in line]


@pytest.mark.soak
def test_a_host_that_does_not_reset_is_disconnected():
    with SoftDevice("rxe") as device, RdmaTarget(device) as target:
        target.add_malloc(1)
        with endless_io(target, target.nqn) as perf:
            target.daemon.upgrade()
            assert perf.wait(DEADLINE) != 0
        assert re.search(r"closed \d+ RDMA queues.*, 0 did", target.daemon.log)
        with target.connect() as controller:
            check_data(controller.namespace(1))
