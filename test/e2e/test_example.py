"""The example program of the host library."""

from target import Target
from tools import run, trid


def test_writes_and_reads_a_block(target: Target) -> None:
    bdev = target.add_bdev("aio")
    target.export(bdev)
    assert "block 0 says: Hello from weft" in run("examples/write_and_read", trid(target.address)).stdout
    assert target.file_of(bdev).read_bytes().startswith(b"Hello from weft\0")


def test_notices_a_block_that_was_not_kept(target: Target) -> None:
    target.add_namespace("null")
    assert "differs" in run("examples/write_and_read", trid(target.address), status=1).stderr
