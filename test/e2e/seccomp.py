"""Forbids a system call, as a container's runtime would."""

import ctypes
import errno
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# The same on every architecture.
IO_URING_SETUP = 425
IO_URING_ENTER = 426

PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, MODE_FILTER = 22, 38, 2
LOAD_WORD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000


def _forbid_on_this_thread(number: int) -> None:
    steps = [
        (LOAD_WORD, 0, 0, 0),
        (JUMP_IF_EQUAL, 0, 1, number),
        (RETURN, 0, 0, FAIL | errno.EPERM),
        (RETURN, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl, word = ctypes.CDLL(None, use_errno=True).prctl, ctypes.c_ulong
    if prctl(PR_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0)) or prctl(
        PR_SET_SECCOMP, word(MODE_FILTER), program
    ):
        raise OSError(ctypes.get_errno(), "cannot install a seccomp filter")


def run_without(number: int, start: Callable[[], None]) -> None:
    """Runs `start` on a thread of its own. The system call fails there, and in any process that it starts."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_forbid_on_this_thread, number).result()
        thread.submit(start).result()
