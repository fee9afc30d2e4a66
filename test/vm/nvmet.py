"""Linux's own NVMe target, set up through configfs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from guest import load_module
from initiator import Portal

CONFIG = Path("/sys/kernel/config/nvmet")


@contextmanager
def linux_target(nqn: str, portal: Portal, device: Path) -> Iterator[None]:
    """One subsystem that is open to any host, with `device` as its namespace 1."""
    load_module(f"nvmet-{portal.transport}")
    subsystem, port = CONFIG / "subsystems" / nqn, CONFIG / "ports/1"
    address = {"adrfam": "ipv4", "trtype": portal.transport, "traddr": portal.address, "trsvcid": portal.port}
    directories = {
        subsystem: {"attr_allow_any_host": 1},
        subsystem / "namespaces/1": {"device_path": device, "enable": 1},
        port: {f"addr_{name}": value for name, value in address.items()},
    }
    with ExitStack() as undo:
        for directory, settings in directories.items():
            directory.mkdir()
            undo.callback(directory.rmdir)
            for name, value in settings.items():
                (directory / name).write_text(str(value))
        link = port / "subsystems" / nqn
        link.symlink_to(subsystem)
        undo.callback(link.unlink)
        yield
