"""What management hands over in a live upgrade: the configuration, the saved state and the RPC socket."""

NQN = "nqn.2016-06.io.spdk:cnode1"


def configuration(daemon):
    sections = [each["subsystem"] for each in daemon.rpc("framework_get_subsystems")]
    return {name: daemon.rpc("framework_get_config", name=name) for name in sections}


def test_generated_identifiers_cross_without_a_state(daemon):
    daemon.rpc("bdev_null_create", name="Null0", num_blocks=2048, block_size=512)
    daemon.rpc("nvmf_create_subsystem", nqn=NQN)
    daemon.rpc("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": "Null0"})
    before = configuration(daemon)
    for _ in range(2):
        daemon.upgrade()
        assert configuration(daemon) == before
    daemon.stop()
    assert not list(daemon.directory.glob("rpc.sock*"))
