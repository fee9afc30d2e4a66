#!/usr/bin/env python3
"""Prints the line coverage of lib/ by file and directory, from the counts that tests left in a gcov build."""

import argparse
import itertools
import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

# For each line that holds code, whether it ran.
Lines = dict[int, bool]


def read_counts(objects: Path) -> dict[Path, Lines]:
    """Going by the compiler's notes counts a file that never ran. A header's lines are in many objects."""
    command = ["gcov", "--json-format", "--stdout", *sorted(map(str, objects.rglob("*.gcno")))]
    reports = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    files: defaultdict[Path, Lines] = defaultdict(dict)
    for report in reports.splitlines():
        for file in json.loads(report)["files"]:
            path = Path(os.path.normpath(file["file"]))
            if path.is_relative_to("lib") and "generated" not in path.parts:
                for line in file["lines"]:
                    number = line["line_number"]
                    files[path][number] = files[path].get(number, False) or line["count"] > 0
    return files


def row(name: object, files: Iterable[Lines]) -> str:
    ran = [hit for lines in files for hit in lines.values()]
    return f"{name!s:44}{sum(ran):6} of {len(ran):<6}{sum(ran) / len(ran):7.1%}"


def gaps(lines: Lines) -> str:
    runs = ([*run] for hit, run in itertools.groupby(sorted(lines), lines.get) if not hit)
    return " ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", type=Path, help="such as build/coverage/obj")
    objects = parser.parse_args().objects
    if not any(objects.rglob("*.gcda")):
        parser.error(f"{objects} holds no counts: run make coverage")
    files = read_counts(objects)
    for path, lines in sorted(files.items()):
        print(f"{row(path, [lines])}  {gaps(lines)}".rstrip())
    print()
    for directory in sorted({path.parent for path in files}):
        print(row(f"{directory}/", (lines for path, lines in files.items() if path.parent == directory)))
    print(row("all of lib/", files.values()))


if __name__ == "__main__":
    main()
