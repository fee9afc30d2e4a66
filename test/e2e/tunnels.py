"""A pytest plugin that gives the tests' host TLS."""

from contextlib import ExitStack

import pytest

from host import Controller
from keys import tls_psk
from nvme import MUST_AUTHENTICATE, Status
from s_client import open_tunnel


@pytest.fixture
def tunnel(tmp_path):
    with ExitStack() as undo:
        yield lambda *args, **options: undo.enter_context(open_tunnel(tmp_path, *args, **options))


@pytest.fixture
def attach_securely(tunnel):
    def attach(host, address, subnqn, key, version=1, **options):
        admin = tunnel(host, address, *tls_psk(key, host.nqn, subnqn, version), **options)
        completion = admin.connect(host.connect_command(subnqn))
        assert completion.status == Status.SUCCESS and not completion.result & MUST_AUTHENTICATE
        controller = Controller(host, address, subnqn, admin, completion.result)
        controller.enable()
        return controller

    return attach
