"""The command that applies a configuration file to a running target."""

import argparse
from typing import Any

from . import config
from .client import Client
from .display import printable


def _describe(step: dict[str, Any], file: str) -> str:
    words = f"{step['action']:<7} {step['object']}"
    details = [step.get("reason"), "it waits" if step.get("waits") else None]
    words += "".join(f", {detail}" for detail in details if detail)
    return printable(f"{words} ({file}:{step['line']})" if "line" in step else words)


def _apply(client: Client, args: argparse.Namespace) -> None:
    params = {"dry_run": args.only_plan}
    if args.file is None:
        plan = config.ask(client, "framework_reload", **params)
    else:
        config.send(client, None if args.file == "-" else args.file, section=False)
        plan = client.call("framework_apply", params)
    for step in plan["steps"]:
        print(_describe(step, plan["file"]))
    if unlisted := plan["step_count"] - len(plan["steps"]):
        print(f"and {unlisted} more")
    if not plan["step_count"]:
        print("nothing to change")


def add_command(commands: "argparse._SubParsersAction[Any]") -> None:
    summary = (
        "Apply what has changed in a configuration file since one was last applied, and print the steps."
    )
    parser = commands.add_parser("apply", help=summary, description=summary)
    parser.set_defaults(run=_apply)
    parser.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="Any file that nvmf_tgt -c takes, or - for standard input. Default: the target's own.",
    )
    parser.add_argument("--dry-run", dest="only_plan", action="store_true", help="Change nothing.")
