#!/usr/bin/env python3
"""Runs fuzzers one after another: by default briefly, with a fixed seed and a fixed number of runs."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import seeds

HERE = Path(__file__).resolve().parent
BRIEF_RUNS = 2000
BRIEF_RUNS_OF = {"text": 30000, "command_line": 10000, "rpc": 10000, "methods": 500, "tls": 500, "store": 700}
WORD_BYTES_MAX = 64  # libFuzzer's limit
HANG_SECONDS = 60
CORPUS_HEADING = "# One input a line, in hexadecimal. Written by `make fuzz-corpus`.\n"


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


class Fuzzer:
    def __init__(self, program: Path) -> None:
        self.program = program
        self.name = program.name.removesuffix("_fuzz")
        self.work = program.parent / self.name
        self.corpus = HERE / "corpus" / f"{self.name}.txt"
        self.seeds = [text.encode() for text in seeds.inputs(self.name)]
        self.max_len = 4096 if self.seeds else 400

    def _empty_directory(self, name: str) -> Path:
        directory = self.work / name
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        return directory

    def _unpack(self) -> Path:
        lines = self.corpus.read_text(encoding="ascii").splitlines() if self.corpus.exists() else []
        saved = [bytes.fromhex(line) for line in lines if not line.startswith("#")]
        directory = self._empty_directory("given")
        for number, data in enumerate([b"", *self.seeds, *saved]):
            (directory / f"{number:04}").write_bytes(data)
        return directory

    def _dictionary(self) -> list[str]:
        words = sorted({word.encode()[:WORD_BYTES_MAX] for word in seeds.words(self.name)})
        path = self.work / "dictionary"
        path.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in words))
        return [f"-dict={path}"] if words else []

    def _call(self, *arguments: str | Path) -> tuple[bool, str]:
        options = [f"-max_len={self.max_len}", f"-timeout={HANG_SECONDS}", f"-artifact_prefix={self.work}/"]
        done = subprocess.run([self.program, *options, *arguments], check=False, stderr=subprocess.PIPE)
        log = done.stderr.decode(errors="replace")
        (self.work / "log").write_text(log)
        if done.returncode:
            print(
                re.sub(r"(?m)^(#\d+\t|\tNEW_FUNC).*\n", "", log),
                f"{self.name}: FAILED; see {self.work}/log",
                sep="\n",
            )
        return done.returncode == 0, log

    def run(self, seconds: int | None) -> bool:
        given = self._unpack()
        if seconds:
            found = self.work / "found"
            found.mkdir(exist_ok=True)
            limits = [f"-max_total_time={seconds}"]
        else:
            found = self._empty_directory("brief")
            # Compared values include addresses, so mutating by them would differ from run to run.
            limits = ["-seed=1", "-use_cmp=0", f"-runs={BRIEF_RUNS_OF.get(self.name, BRIEF_RUNS)}"]
        before = children_cpu_seconds()
        passed, log = self._call(*limits, *self._dictionary(), "-len_control=0", "-reload=0", found, given)
        spent = children_cpu_seconds() - before
        for runs, edges in re.findall(r"#(\d+)\tDONE +cov: (\d+)", log):
            print(f"{self.name}: {runs} runs in {spent:.1f} s of CPU, {edges} edges", flush=True)
        return passed

    def save(self) -> bool:
        """Keeps enough inputs to reach every edge that has been reached. Text has its seeds instead."""
        if self.seeds:
            return True
        given, kept = self._unpack(), self._empty_directory("kept")
        passed, _ = self._call("-set_cover_merge=1", "-use_counters=0", kept, given, *self.work.glob("found"))
        lines = sorted(path.read_bytes().hex() + "\n" for path in kept.iterdir())
        if passed:
            self.corpus.write_text(CORPUS_HEADING + "".join(lines), encoding="ascii")
        return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--seconds", type=int, help="run each for this long, and keep what it finds")
    mode.add_argument("--save", action="store_true", help="add what such runs found to test/fuzz/corpus")
    parser.add_argument("programs", nargs="+", type=Path)
    args = parser.parse_args()
    results = [
        fuzzer.save() if args.save else fuzzer.run(args.seconds) for fuzzer in map(Fuzzer, args.programs)
    ]
    print(f"fuzz: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
