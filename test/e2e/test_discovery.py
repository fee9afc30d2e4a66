"""The discovery service."""

from collections.abc import Callable

import pytest

import nvme
from connection import Address
from daemon import Daemon
from host import Controller
from nvme import DISCOVERY_CHANGED, DISCOVERY_NQN, DNR, Cns, Log, Status
from target import NQN, OTHER_NQN, MakeTarget, Target, require_ipv6

TCP = 3
IPV4, IPV6 = 1, 2
NVM_SUBSYSTEM, CURRENT_DISCOVERY_SUBSYSTEM = 2, 3


def paths(controller: Controller) -> list[tuple[str, Address]]:
    return sorted((entry.subnqn, (entry.traddr, int(entry.trsvcid))) for entry in controller.discover())


def test_an_entry_has_all_that_a_host_needs_to_connect(target: Target) -> None:
    (entry,) = target.attach_discovery().discover()
    assert (entry.trtype, entry.adrfam, entry.subtype) == (TCP, IPV4, NVM_SUBSYSTEM)
    assert (entry.cntlid, entry.asqsz) == (nvme.ANY_CONTROLLER, 128)
    target.host.attach((entry.traddr, int(entry.trsvcid)), entry.subnqn, entries=entry.asqsz)


def test_the_listeners_of_discovery_itself_are_listed(target: Target) -> None:
    address = target.new_address()
    target.add_listener(DISCOVERY_NQN, address)
    controller = target.host.attach(address, DISCOVERY_NQN)
    assert paths(controller) == [(DISCOVERY_NQN, address), (NQN, target.address)]
    entries = controller.discover()
    assert {entry.subnqn: entry.subtype for entry in entries} == {
        DISCOVERY_NQN: CURRENT_DISCOVERY_SUBSYSTEM,
        NQN: NVM_SUBSYSTEM,
    }
    assert entries[0].portid != entries[1].portid


def test_each_host_sees_only_what_it_may_use(target: Target) -> None:
    insider = target.new_host("insider")
    target.add_subsystem(OTHER_NQN, target.address, allow_any_host=False)
    target.rpc("nvmf_subsystem_add_host", nqn=OTHER_NQN, host=insider.nqn)
    target.add_subsystem(NQN + "-without-listeners")
    assert paths(target.attach_discovery()) == [(NQN, target.address)]
    assert paths(insider.attach(target.address, DISCOVERY_NQN)) == [
        (NQN, target.address),
        (OTHER_NQN, target.address),
    ]


@pytest.mark.parametrize(
    ("listen_on", "dial", "family"), [("0.0.0.0", "127.0.0.2", IPV4), ("::", "::1", IPV6)]
)
def test_a_wildcard_is_listed_as_the_address_that_the_host_dialled(
    target: Target, listen_on: str, dial: str, family: int
) -> None:
    if family == IPV6:
        require_ipv6()
    _, port = address = target.new_address(listen_on)
    target.add_subsystem(OTHER_NQN, address)
    entries = target.host.attach((dial, port), DISCOVERY_NQN).discover()
    (entry,) = (entry for entry in entries if entry.subnqn == OTHER_NQN)
    assert (entry.adrfam, entry.traddr, entry.trsvcid) == (family, dial, str(port))


def test_a_wildcard_of_the_other_family_is_never_given_as_an_address(target: Target) -> None:
    require_ipv6()
    target.add_subsystem(OTHER_NQN, target.new_address("::"))
    assert paths(target.attach_discovery()) == [(NQN, target.address)]


@pytest.mark.parametrize("match", ["address", "svcid"])
def test_the_discovery_filter_hides_other_listeners(
    make_daemon: Callable[..., Daemon], make_target: MakeTarget, match: str
) -> None:
    daemon = make_daemon("--wait-for-rpc")
    daemon.rpc("nvmf_set_config", discovery_filter=match)
    daemon.rpc("framework_start_init")
    target = make_target(daemon)
    sharing = {"address": target.new_address(), "svcid": ("127.0.0.2", target.address[1])}
    target.add_subsystem(OTHER_NQN, *sharing.values())
    assert paths(target.attach_discovery()) == [(NQN, target.address), (OTHER_NQN, sharing[match])]


def test_a_long_log_reads_the_same_in_any_pieces(target: Target) -> None:
    addresses = [target.address, target.new_address()]
    names = [f"{OTHER_NQN}{index:03}" for index in range(70)]
    for nqn in names:
        target.add_subsystem(nqn, *addresses)
    controller = target.attach_discovery()
    assert paths(controller) == sorted([(NQN, target.address)] + [(n, a) for n in names for a in addresses])

    whole = controller.get_log(Log.DISCOVERY, 1024) + b"".join(entry.raw for entry in controller.discover())
    end = len(whole)
    for offset, length in [
        (0, 4),
        (8, 8),
        (1020, 8),
        (5000, 70_000),
        (end - 4, 4096),
        (end, 4096),
        (end + 4096, 4096),
    ]:
        expected = whole[offset : offset + length].ljust(length, b"\0")
        assert controller.get_log(Log.DISCOVERY, length, offset) == expected, (offset, length)


def test_every_change_to_the_log_moves_the_generation_and_sends_a_notice(target: Target) -> None:
    controller = target.attach_discovery()
    controller.enable_events()
    address, host = target.new_address(), target.host.nqn
    target.add_subsystem(OTHER_NQN)
    changes: list[tuple[Callable[[], object], int]] = [
        (lambda: target.add_listener(OTHER_NQN, address), 2),
        (lambda: target.rpc("nvmf_subsystem_allow_any_host", nqn=OTHER_NQN, allow_any_host=False), 1),
        (lambda: target.rpc("nvmf_subsystem_add_host", nqn=OTHER_NQN, host=host), 2),
        (lambda: target.rpc("nvmf_subsystem_remove_host", nqn=OTHER_NQN, host=host), 1),
        (lambda: target.rpc("nvmf_subsystem_allow_any_host", nqn=OTHER_NQN, allow_any_host=True), 2),
        (lambda: target.add_listener(OTHER_NQN, target.address), 3),
        (lambda: target.remove_listener(OTHER_NQN, address), 2),
        (lambda: target.rpc("nvmf_delete_subsystem", nqn=OTHER_NQN), 1),
    ]
    before = controller.discovery_header()
    for change, entries in changes:
        event = controller.request_event()
        assert not event.completion
        change()
        assert event.wait().result == DISCOVERY_CHANGED
        after = controller.discovery_header()
        assert after.numrec == entries and after.genctr > before.genctr
        before = after


def test_changes_that_leave_the_log_alone_go_unannounced(target: Target) -> None:
    controller = target.attach_discovery()
    controller.enable_events()
    before, event = controller.discovery_header(), controller.request_event()
    target.remove_namespace(target.add_namespace())
    target.attach()
    target.rpc("nvmf_subsystem_allow_any_host", nqn=NQN, allow_any_host=True)
    target.add_subsystem(OTHER_NQN)
    assert controller.discovery_header() == before
    assert not event.completion


def test_a_discovery_controller_has_no_namespaces_to_talk_about(target: Target) -> None:
    target.add_namespace()
    admin = target.attach_discovery().admin
    for command in [
        nvme.identify(Cns.NAMESPACE, 1),
        nvme.identify(Cns.ACTIVE_NAMESPACES),
        nvme.get_log(Log.SMART, 512),
        nvme.get_log(Log.CHANGED_NAMESPACES, 4096),
    ]:
        assert admin.status(command) in (DNR | Status.INVALID_FIELD, DNR | Status.INVALID_LOG_PAGE), command
