#!/usr/bin/env python3
"""Runs make's goals as stages, for `make test` and `make check`.

Stages run in turn. Those that begin with + form a second line, which uses only CPU time that the first leaves
idle; `wait:NAME` holds either line until that stage has passed. A stage that fails, or outlasts its MINUTES,
stops all the others, and its output comes last.
"""

import argparse
import asyncio
import contextlib
import os
import re
import signal
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

GRACE_SECONDS = 15
TALLY = re.compile(r"\b(\d+) (passed|skipped)\b")


@dataclass(frozen=True)
class Stage:
    goal: str
    minutes: float
    idle: bool


@dataclass(frozen=True)
class Wait:
    goal: str
    idle: bool


class Failed(Exception):
    pass


def parse_step(text: str) -> Stage | Wait:
    name, _, value = text.removeprefix("+").partition(":")
    idle = text.startswith("+")
    return Wait(value, idle) if name == "wait" else Stage(name, float(value), idle)


def clock(seconds: float) -> str:
    return f"{int(seconds // 60):2}:{int(seconds % 60):02}"


async def end_group(process: asyncio.subprocess.Process) -> None:
    """SIGTERM comes first, so that make writes the output that it holds and vm-run stops its guest."""
    with contextlib.suppress(ProcessLookupError, TimeoutError):
        os.killpg(process.pid, signal.SIGTERM)
        await asyncio.wait_for(process.wait(), GRACE_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    await process.wait()


class Run:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.began = time.monotonic()
        self.passed: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.tally = {"passed": 0, "skipped": 0}

    def say(self, text: str) -> None:
        print(f"[{clock(time.monotonic() - self.began)}] {text}", flush=True)

    async def make(self, stage: Stage, log: Path) -> str | None:
        """Returns what went wrong, if anything."""
        command = ["chrt", "--idle", "0"] * stage.idle + ["make", "--output-sync=target", stage.goal]
        environment = {
            name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MAKELEVEL")
        }
        with log.open("w") as output:
            # Not a session of its own, to which the scheduler would give a full share whatever its priority.
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                process_group=0,
            )
        try:
            return "failed" if await asyncio.wait_for(process.wait(), stage.minutes * 60) else None
        except TimeoutError:
            return f"did not finish in {stage.minutes:g} minutes"
        finally:
            await end_group(process)

    async def stage(self, stage: Stage) -> None:
        log = self.logs / f"{stage.goal}.log"
        began = time.monotonic()
        self.say(f"{stage.goal} ...")
        problem = await self.make(stage, log)
        output = log.read_text(errors="replace")
        if problem:
            raise Failed(f"{output}\n`make {stage.goal}` {problem}; its output is above, and in {log}")
        counts = TALLY.findall(output)
        for count, outcome in counts:
            self.tally[outcome] += int(count)
        tests = sum(int(count) for count, outcome in counts if outcome == "passed")
        summary = f", {tests} tests" if tests else ""
        self.say(f"{stage.goal} is good: {clock(time.monotonic() - began).strip()}{summary}")
        self.passed[stage.goal].set()

    async def line(self, steps: list[Stage | Wait]) -> None:
        for step in steps:
            await (self.passed[step.goal].wait() if isinstance(step, Wait) else self.stage(step))

    async def everything(self, steps: list[Stage | Wait]) -> int:
        task = asyncio.current_task()
        assert task
        # The stages are outside our process group, so signals reach them only through us.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            async with asyncio.TaskGroup() as group:
                for idle in (False, True):
                    group.create_task(self.line([step for step in steps if step.idle == idle]))
        except ExceptionGroup as errors:
            if not isinstance(errors.exceptions[0], Failed):
                raise
            print(errors.exceptions[0])
            return 1
        except asyncio.CancelledError:
            self.say(f"interrupted; the output so far is in {self.logs}")
            return 1
        print(f"{self.tally['passed']} passed, 0 failed, {self.tally['skipped']} skipped")
        return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, help="the directory for each stage's output")
    parser.add_argument("steps", type=parse_step, nargs="+", metavar="[+]GOAL:MINUTES | [+]wait:GOAL")
    args = parser.parse_args()
    goals = {step.goal for step in args.steps if isinstance(step, Stage)}
    if unknown := {step.goal for step in args.steps} - goals:
        parser.error(f"there is no stage to wait for called {', '.join(sorted(unknown))}")
    args.logs.mkdir(parents=True, exist_ok=True)
    return asyncio.run(Run(args.logs).everything(args.steps))


if __name__ == "__main__":
    sys.exit(main())
