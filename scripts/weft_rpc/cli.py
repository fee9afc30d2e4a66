"""rpc.py's global options, and its ways to take commands: one as arguments, or many on standard input."""

import argparse
import difflib
import re
import shlex
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NoReturn

from . import about, apply, backup, commands, completion, config, export, modules, moves, status_tree, top
from .client import Client, CommandError, DryRunClient, SocketClient
from .display import printable
from .schema import Schema

DEFAULT_SOCKET = "/var/tmp/spdk.sock"
TIMEOUT_MAX = 1e9
EXIT_INTERRUPTED = 128 + signal.SIGINT


class Parser(argparse.ArgumentParser):
    _target: argparse.Namespace | None = None

    def parse(
        self, words: list[str] | None = None, target: argparse.Namespace | None = None
    ) -> argparse.Namespace:
        """`target` has the options that lead to the target, if `words` do not."""
        args = argparse.Namespace()
        self._target = target or args  # the global options are in it by the time the command is checked
        return self.parse_args(words, args)

    def error(self, message: str) -> NoReturn:
        """A word that is out of place may be a crypto key."""
        super().error(re.sub(r"[0-9a-fA-F]{32,}", "(not shown)", message))

    def _add_module_commands(self, action: Any, command: str) -> str:
        """Returns why it could not, if so."""
        if command.startswith(modules.PREFIX) and self._target and not self._target.dry_run:
            try:
                with closing(_open_client(self._target)) as client:
                    modules.add_commands(action, client)
            except CommandError as error:
                return f"a module may have it, but {error}"
        return ""

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        """argparse would answer a mistyped command by listing all of them."""
        if action.dest == "command" and action.choices and value not in action.choices:
            obstacle = self._add_module_commands(action, value)
            if value not in action.choices:
                likely = difflib.get_close_matches(value, action.choices, n=1, cutoff=0.8)
                advice = f"did you mean {likely[0]}?" if likely else obstacle or "--help lists them"
                self.error(f"there is no command {value!r}; {advice}")
        super()._check_value(action, value)

    def _match_arguments_partial(self, actions: Sequence[argparse.Action], pattern: str) -> list[int]:
        """Lets flags come before an optional positional argument, as later versions of argparse do."""
        counts = super()._match_arguments_partial(actions, pattern)
        while "O" in pattern[sum(counts) :] and counts[-1:] == [0]:
            counts.pop()
        return counts

    def _parse_optional(self, word: str) -> Any:
        """Older clients spell some flags with underscores."""
        flag, equals, value = word.partition("=")
        if (dashed := flag.replace("_", "-")) in self._option_string_actions:
            word = dashed + equals + value
        return super()._parse_optional(word)


def seconds(text: str) -> float:
    try:
        if float(text) > 0:
            return min(float(text), TIMEOUT_MAX)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def _add_self_test(subparsers: "argparse._SubParsersAction[Any]") -> None:
    def run(client: Client, args: argparse.Namespace) -> None:
        from . import self_test  # what it imports would slow the start of every other command

        self_test.run(client, args)

    summary = (
        "Verify data through each listener's address and each RDMA device on a scratch RAM disk, "
        "read each drive, and print a report."
    )
    subparsers.add_parser("self_test", help=summary, description=summary).set_defaults(run=run)


def build_parser() -> Parser:
    parser = Parser(
        description="Configures a running nvmf_tgt. With no command, runs each line of standard input.",
        epilog="COMMAND --help describes a command.",
    )
    parser.set_defaults(needs_target=True)
    add = parser.add_argument
    add("-s", dest="socket", default=DEFAULT_SOCKET, help="The target's socket. Default: %(default)s.")
    add("-t", dest="timeout", type=seconds, default=60.0, help="Seconds to wait for a reply. Default: 60.")
    add("-r", dest="retries", type=int, default=0, help="Try this many more times to connect, 0.2 s apart.")
    add("-v", dest="verbose", action="store_const", const="INFO", help="Show requests and replies.")
    add("--verbose", choices=["DEBUG", "INFO", "ERROR"], help="DEBUG and INFO are the same as -v.")
    add("--dry-run", action="store_true", help="Print the request instead of sending it.")
    add(
        "--server",
        action="store_true",
        help="For a shell's coprocess: run each line of standard input, global options included, "
        "and follow its output with **STATUS=0, or **STATUS=1 if it failed.",
    )
    about.add_version_option(parser)
    completion.add_options(parser)
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    export.add_commands(subparsers)
    backup.add_commands(subparsers)
    config.add_commands(subparsers)
    apply.add_command(subparsers)
    status_tree.add_command(subparsers)
    top.add_command(subparsers)
    _add_self_test(subparsers)
    for method in Schema().methods:
        commands.add_command(subparsers, method)
        if method.name == moves.METHOD:
            moves.add_wait_option(subparsers.choices[method.name], method)
    return parser


def _open_client(args: argparse.Namespace) -> Client:
    if args.dry_run or not args.needs_target:
        return DryRunClient()
    return SocketClient(args.socket, args.timeout, args.retries, args.verbose in ("DEBUG", "INFO"))


def _report(error: CommandError) -> None:
    sys.stdout.flush()
    print(f"error: {printable(str(error))}", file=sys.stderr)


def _parse_line(parser: Parser, line: str, target: argparse.Namespace | None = None) -> argparse.Namespace:
    try:
        args = parser.parse(shlex.split(line), target)
    except ValueError as error:
        raise CommandError(str(error).lower()) from None
    except SystemExit:  # argparse has said why
        raise CommandError("the command was not run") from None
    if not args.command:
        raise CommandError("there are options but no command")
    return args


def _run_script(parser: Parser, client: Client, target: argparse.Namespace) -> None:
    for number, line in enumerate(sys.stdin, 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            if line.lstrip().startswith("-"):
                raise CommandError("global options go on the client's own command line, or need --server")
            args = _parse_line(parser, line, target)
            args.run(client, args)
        except CommandError as error:
            raise CommandError(f"line {number}: {error}") from None


def _serve(parser: Parser) -> None:
    for line in sys.stdin:
        status = 0
        try:
            args = _parse_line(parser, line)
            with closing(_open_client(args)) as client:
                args.run(client, args)
        except CommandError as error:
            _report(error)
            status = 1
        print(f"**STATUS={status}", flush=True)


def _run(parser: Parser) -> None:
    args = parser.parse()
    if args.server:
        _serve(parser)
        return
    if args.complete:
        with closing(_open_client(args)) as client:
            completion.print_names(client, args.complete)
        return
    if not args.command and sys.stdin.isatty():
        parser.error("give a command; --help lists them")
    with closing(_open_client(args)) as client:
        if args.command:
            args.run(client, args)
        else:
            _run_script(parser, client, args)
    sys.stdout.flush()


def main() -> int:
    try:
        _run(build_parser())
    except CommandError as error:
        _report(error)
        return 1
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # Whoever read the output has seen enough: end as any other filter would.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
    return 0
