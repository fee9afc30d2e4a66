"""The addresses that weft's own initiator connects to and from. Its PDUs are tested in test/unit."""

import tools
from target import NQN, Target, require_ipv6


def test_discovers_and_moves_data_over_ipv6(target: Target) -> None:
    require_ipv6()
    target.add_namespace()
    ip, port = address = target.new_address("::1")
    target.add_listener(NQN, address)
    target.remove_listener(NQN, target.address)
    flags = "-q 8 -o 64K -w randrw -M 50 -d 100 -t 100 --verify -H -I"
    result = tools.run("bin/nvme_perf", "-r", f"trtype:TCP traddr:{ip} trsvcid:{port}", *flags.split())
    assert f"addr:::1 subnqn:{NQN}" in result.stdout


def test_only_the_admin_queue_takes_the_source_port(target: Target) -> None:
    target.add_namespace()
    ip, port = target.new_address("127.0.0.2")
    trid = f"{tools.trid(target.address)} hostaddr:{ip} hostsvcid:{port}"
    flags = "-q 2 -P 2 -o 4K -w read -d 10 -t 100"
    for _ in range(2):  # the port is free again at once
        tools.run("bin/nvme_perf", "-r", trid, *flags.split())


def test_a_source_address_that_is_not_ours_is_named(target: Target) -> None:
    result = tools.run(
        "bin/nvme_identify", "-r", f"{tools.trid(target.address)} hostaddr:192.0.2.1", status=1
    )
    assert "cannot connect from TCP 192.0.2.1:0" in result.stderr
    assert "no interface has that address" in result.stderr
