"""Random I/O, checked against a model of the namespace."""

import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import nvme
from connection import Closed
from nvme import Command, Namespace, Status
from queue_pair import QueuePair, Request
from waiting import wait_until


class Workload:
    """Owns the first `depth` * `region_size` bytes of a namespace, which must start out as zeroes.

    Commands in flight together have no order, so each works in a region of its own.
    """

    def __init__(
        self, queue: QueuePair, namespace: Namespace, seed: int, depth: int, region_size: int
    ) -> None:
        self.queue = queue
        self.namespace = namespace
        self.rounds = 0
        self._random = random.Random(seed)
        self._region_blocks = region_size // namespace.block_size
        self._regions = [bytearray(region_size) for _ in range(depth)]

    def run(self, rounds: int) -> None:
        for _ in range(rounds):
            self._check([self._choose(region) for region in range(len(self._regions))])
            self.rounds += 1

    def run_interrupted(self, interrupt: Callable[[list[Request]], object]) -> None:
        """One round, which is sent again on whatever queue `interrupt` leaves, as a host would."""
        steps = [self._choose(region) for region in range(len(self._regions))]
        requests = [self.queue.submit(command) for command, _ in steps]
        self.queue.send()
        interrupt(requests)
        self._check(steps)
        # On a queue that survived, a first copy still in flight could land on the next round's data.
        for request in requests:
            if request.queue is self.queue:
                request.wait()
        self.rounds += 1

    def content(self) -> bytes:
        return b"".join(self._regions)

    def verify(self) -> None:
        self._check(
            [
                (self.namespace.read(region * self._region_blocks, self._region_blocks), bytes(content))
                for region, content in enumerate(self._regions)
            ]
        )

    def _check(self, steps: list[tuple[Command, bytes]]) -> None:
        requests = [self.queue.submit(command) for command, _ in steps]
        for request, (command, expected) in zip(requests, steps, strict=True):
            completion = request.wait()
            where = f"opcode {command.opcode} at block {command.cdw10} in round {self.rounds}"
            assert completion.status == Status.SUCCESS, f"{completion} for {where}"
            if completion.data != expected:
                raise AssertionError(f"wrong data for {where}")

    def _choose(self, region: int) -> tuple[Command, bytes]:
        """A command, already applied to the model, and the data that it must return."""
        namespace, content = self.namespace, self._regions[region]
        blocks = self._random.randint(1, min(self._region_blocks, self._random.choice((2, 20, 1 << 16))))
        first = self._random.randint(0, self._region_blocks - blocks)
        lba = region * self._region_blocks + first
        size = blocks * namespace.block_size
        span = slice(first * namespace.block_size, first * namespace.block_size + size)

        action = self._random.random()
        if action < 0.45:
            content[span] = data = self._random.randbytes(size)
            return namespace.write(lba, data), b""
        if action < 0.85:
            return namespace.read(lba, blocks), bytes(content[span])
        if action < 0.93:
            return namespace.compare(lba, bytes(content[span])), b""
        content[span] = bytes(size)
        return namespace.write_zeroes(lba, blocks, self._random.choice((0, nvme.DEALLOCATE))), b""


class Background:
    """Repeats a step on another thread for the length of a `with` block, and passes on its failure."""

    def __init__(self, step: Callable[[], object], *, until_closed: bool = False) -> None:
        self._step = step
        self._until_closed = until_closed
        self._steps = 0
        self._stopping = False
        self._executor = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._future = self._executor.submit(self._repeat)
        self.wait_for_progress()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._executor.shutdown()
        self._future.result()

    def wait_for_progress(self) -> None:
        """Returns once a step that began after this call has finished."""
        goal = self._steps + 2
        wait_until(lambda: self._steps >= goal or self._future.done(), "background I/O")

    def _repeat(self) -> None:
        try:
            while not self._stopping:
                self._step()
                self._steps += 1
        except Closed:
            if not self._until_closed:
                raise
