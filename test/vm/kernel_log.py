"""The kernel's log, and the lines in it that accuse weft. Linux says much else that is harmless."""

import os
import re

# Never right. Like the next three lists, these are pieces of the drivers' own format strings.
VIOLATIONS = [
    # NVMe/TCP
    "digest error",
    "digest flag is cleared",
    "digest mismatch",
    "short data-in",
    "got bad ",
    "unexpected data",
    "unexpected r2t",
    "r2t len",
    "SUCCESS set but not last PDU",
    "C2HTermReq",
    "unexpected header length",
    "unsupported pdu type",
    "no space in request",
    "bad type returned",
    "bad pdu length returned",
    "bad pfv returned",
    "unsupported cpda returned",
    "invalid maxh2cdata returned",
    # NVMe/RDMA
    "Bogus remote invalidation",
    "Unexpected nvme completion length",
    # Any transport
    "genctr mismatch",
    "could not locate request for tag",
    "Connect Invalid",
    "Connect incompatible format",
    "async event result",
    "persistent internal error",
    "Device not ready",
    # Identify and the logs
    "bogus length",
    "bad crto",
    "Minimum device page size",
    "invalid SUBNQN field",
    "Duplicate cntlid",
    "Mismatching cntlid",
    "does not support multiple controllers",
    "is not a discovery controller",
    "keep-alive support is mandatory",
    "capsule supported size",
    "Firmware bug",
    "icdoff is not supported",
    "sgls are not supported",
    "> ctrl maxcmd",
    "has unusual effects",
    "ignoring unaligned IO boundary",
    "set not reported for nsid",
    "duplicate IDs",
    "Duplicate unshared namespace",
    "Invalid MNAN",
    "disabling ANA support",
    # Linux's target, of weft's initiator
    "bad nvme-tcp pdu length",
    "unexpected pdu type",
    "H2CData PDU",
    "invalid SGL",
]

# Right only in a test that is marked `reconnects`.
DISRUPTIONS = [
    "starting error recovery",
    "resetting controller",
    "Reconnecting in",
    "Connect command failed",
    "Property Get error",
    "Property Set error",
    "Could not set queue count",
    "Identify Controller failed",
    "Identify NS List failed",
    "Failed to configure AEN",
    "could not set timestamp",
    "reading changed ns log failed",
    "reading non-mdts-limits failed",
    "Failed to get ANA log",
]

# Right only in a test that is marked `replaces_disks`.
REPLACEMENTS = ["IDs don't match", "identifiers changed"]

# Right only in a test that is marked `fails_commands`. Linux gives itself 370h and 371h when it cancels one.
FAILED_COMMAND = re.compile(r"\(sct (?!0x3 / sc 0x7[01]\))0x")
FAILED_SHUTDOWN = "aborting shutdown, CSTS=0x3"  # a fatal status, for a flush that failed

# Never right either: a crash, a drive's DMA to memory that it was not given, a damaged file system.
DAMAGE = re.compile(
    r"segfault at|^traps: |WARNING: CPU: .* at drivers/nvme/|^DMAR: \[DMA |^EXT4-fs error|^XFS .*[Cc]orrupt"
)


def accuses(
    line: str, *, reconnects: bool = False, fails_commands: bool = False, replaces_disks: bool = False
) -> bool:
    if FAILED_SHUTDOWN in line:
        return not fails_commands
    phrases = VIOLATIONS + ([] if reconnects else DISRUPTIONS) + ([] if replaces_disks else REPLACEMENTS)
    if line.startswith("nvme") and any(phrase in line for phrase in phrases):
        return True
    return bool(DAMAGE.search(line) or (not fails_commands and FAILED_COMMAND.search(line)))


class KernelLog:
    """What the kernel says from now on."""

    def __init__(self) -> None:
        self._fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._fd, 0, os.SEEK_END)
        self._lines: list[str] = []
        self._excused: list[str] = []

    def excuse(self, phrase: str) -> None:
        """The test brings such lines about."""
        self._excused.append(phrase)

    def close(self) -> None:
        os.close(self._fd)

    def lines(self) -> list[str]:
        while True:
            try:
                record = os.read(self._fd, 8192).decode()
            except BlockingIOError:
                return self._lines
            self._lines.append(record.partition(";")[2].partition("\n")[0])

    def accusations(self, **expected: bool) -> list[str]:
        lines = [line for line in self.lines() if not any(phrase in line for phrase in self._excused)]
        return [line for line in lines if accuses(line, **expected)]
