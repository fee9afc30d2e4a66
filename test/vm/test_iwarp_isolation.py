"""What the keys that an iWARP connection reveals are good for. No guess can beat another connection's key."""

import os
from contextlib import ExitStack, closing

import pytest

import nvme
from guest import KIB
from host import Host
from iwarp_host import ENTRIES, IwarpQueue, Place, Terminated
from nvme import Cns, Namespace, Property, Status
from rdma_target import RdmaTarget
from soft_rdma import SoftDevice

TENANT, STRANGER = Host("tenant"), Host("stranger")
DISK = Namespace(1)
JUNK = b"\xee" * 512


@pytest.fixture(scope="module")
def target():
    with SoftDevice("siw") as device, RdmaTarget(device) as started:
        started.add_malloc(DISK.nsid)
        started.daemon.rpc("nvmf_subsystem_allow_any_host", nqn=started.nqn, allow_any_host=False)
        started.daemon.rpc("nvmf_subsystem_add_host", nqn=started.nqn, host=TENANT.nqn)
        yield started


@pytest.fixture
def dial(target):
    with target.unharmed(), ExitStack() as queues:
        yield lambda qid=0: queues.enter_context(closing(IwarpQueue(target.portal, qid)))


def succeed(queue, command):
    completion = queue.run(command)
    assert completion.status == Status.SUCCESS
    return completion


class Tenant:
    """It has written `data`, by READs to `place`."""

    def __init__(self, target, dial):
        admin = dial()
        cntlid = succeed(admin, TENANT.connect_command(target.nqn)).result
        succeed(admin, nvme.set_property(Property.CC, nvme.CC_ENTRY_SIZES | nvme.CC_ENABLE))
        succeed(admin, nvme.identify(Cns.NAMESPACE, DISK.nsid))
        self.queue, self.data = dial(1), os.urandom(8 * KIB)
        succeed(self.queue, TENANT.connect_command(target.nqn, qid=1, cntlid=cntlid, entries=ENTRIES))
        succeed(self.queue, DISK.write(0, self.data))
        self.place = self.queue.revealed[0]

    def has_its_data(self):
        return succeed(self.queue, DISK.read(0, len(self.data) // DISK.block_size)).data == self.data


def may_write(queue, place):
    """The answer to a command shows that the device has taken what came before it."""
    try:
        queue.write(place, JUNK)
        queue.run(nvme.get_property(Property.CAP))
    except Terminated:
        return False
    return True


def test_a_tenants_key_is_of_no_use_to_a_stranger(target, dial):
    tenant = Tenant(target, dial)
    assert (may_write(dial(), tenant.place), tenant.has_its_data()) == (False, True)


def test_a_key_does_not_lead_to_the_ram_disk(target, dial):
    tenant = Tenant(target, dial)
    assert may_write(tenant.queue, tenant.place)
    assert tenant.has_its_data()


def test_a_refused_hosts_key_opens_32_kib_to_that_connection_alone(target, dial):
    def refused():
        queue = dial()
        assert queue.run(STRANGER.connect_command(target.nqn)).status != Status.SUCCESS
        return queue, queue.revealed[0]

    queue, place = refused()
    assert not may_write(dial(), place)
    assert may_write(queue, Place(place.key, place.address + 32 * KIB - len(JUNK)))
    assert not may_write(queue, Place(place.key, place.address + 32 * KIB))
    assert not may_write(dial(), place)  # nor once its connection has gone
    queue, place = refused()
    assert not may_write(queue, Place(place.key, place.address - len(JUNK)))


def test_no_key_lets_anyone_read(target, dial):
    tenant = Tenant(target, dial)
    for queue in (dial(), tenant.queue):
        with pytest.raises(Terminated):
            queue.read(tenant.place, 512)
