"""A completion script for bash, derived from the parser."""

import argparse
import shlex
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

from .about import add_printing_option
from .client import Client
from .display import bdev_label

# _weft_rpc_describe COMMAND sets `flags`, `takes[FLAG]` to the choices of each that has a value, and `places`
# to those of the positional arguments. A choice of @KIND stands for the target's names of that kind, which
# are anybody's text and so are never expanded. With no reply, readline completes a file's name.
DRIVER = """\
_weft_rpc_offer() {
	local name
	if [[ $1 != @* ]]; then
		mapfile -t COMPREPLY < <(compgen -W "$1" -- "$word")
		return
	fi
	while IFS= read -r name; do
		printf -v name %q "$name"
		[[ $name != "$word"* ]] || COMPREPLY+=("$name")
	done < <("${program/#\\~/$HOME}" "${socket[@]}" -t 2 --complete "${1#@}" 2>/dev/null </dev/null)
}
_weft_rpc() {
	local program=$1 word=$2 flag=$3 command='' flags places socket=() place=0 i
	local -A takes
	_weft_rpc_describe ''
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} != -* && $command ]]; then
			((++place))
		elif [[ ${COMP_WORDS[i]} != -* ]]; then
			command=${COMP_WORDS[i]}
			_weft_rpc_describe "$command"
		elif [[ ${takes[${COMP_WORDS[i]}]+yes} ]]; then
			[[ $command || ${COMP_WORDS[i]} != -s ]] || socket=(-s "${COMP_WORDS[i + 1]/#\\~/$HOME}")
			((++i))
			[[ ${COMP_WORDS[i]} != = ]] || ((++i))
		fi
		# Bash splits a word, such as an NQN, at each colon.
		while [[ ${COMP_WORDS[i + 1]} == : ]]; do ((i += 2)); done
	done
	[[ $flag != = ]] || flag=${COMP_WORDS[COMP_CWORD - 2]}
	if [[ $flag == -* && ${takes[$flag]+yes} ]]; then
		_weft_rpc_offer "${takes[$flag]}"
	elif [[ $word == -* ]]; then
		_weft_rpc_offer "$flags"
	elif [[ ! $command ]]; then
		_weft_rpc_offer "$_weft_rpc_commands"
	elif ((i == COMP_CWORD)); then
		_weft_rpc_offer "${places[place]}"
	fi
}
complete -o default -F _weft_rpc weft-rpc rpc.py"""

# The method that lists each kind, and what gives an entry's name.
LISTS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "bdevs": ("bdev_get_bdevs", bdev_label),
    "stores": ("bdev_lvol_get_lvstores", itemgetter("name")),
    "volumes": ("bdev_lvol_get_lvols", itemgetter("alias")),
}


def commands_of(parser: argparse.ArgumentParser) -> dict[argparse.ArgumentParser, list[str]]:
    """Each command's parser, with its name and then its older names."""
    names: dict[argparse.ArgumentParser, list[str]] = {}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                names.setdefault(command, []).append(name)
    return names


def suggest(action: argparse.Action, values: list[str]) -> None:
    """Like `choices`, but leaves it to the target to refuse other values."""
    vars(action)["suggestions"] = values


def suggest_names(action: argparse.Action, kind: str) -> None:
    """`kind` is a key of LISTS."""
    suggest(action, [f"@{kind}"])


def _choices(action: argparse.Action) -> str:
    return shlex.quote(" ".join(action.choices or vars(action).get("suggestions", [])))


def _case(parser: argparse.ArgumentParser, names: list[str]) -> str:
    shown = [action for action in parser._actions if action.help != argparse.SUPPRESS]
    flags = " ".join(flag for action in shown for flag in action.option_strings)
    takes = " ".join(
        f"[{flag}]={_choices(action)}"
        for action in parser._actions
        for flag in action.option_strings
        if action.nargs != 0
    )
    places = " ".join(
        _choices(action) for action in shown if not action.option_strings and action.dest != "command"
    )
    pattern = " | ".join(map(shlex.quote, names))
    return f"\t{pattern}) flags={shlex.quote(flags)} takes=({takes}) places=({places}) ;;"


def _lines(parser: argparse.ArgumentParser) -> Iterator[str]:
    commands = commands_of(parser)
    yield "# Completion for bash, printed by weft-rpc --bash-completion."
    yield f"_weft_rpc_commands={shlex.quote(' '.join(names[0] for names in commands.values()))}"
    yield "_weft_rpc_describe() {\n\tcase $1 in"
    yield _case(parser, [""])
    yield from (_case(command, names) for command, names in commands.items())
    yield "\t*) flags='' takes=() places=() ;;\n\tesac\n}"
    yield DRIVER


def print_names(client: Client, kind: str) -> None:
    for name in map(LISTS[kind][1], client.call(LISTS[kind][0]) or []):
        if name.isprintable():
            print(name)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--complete", choices=list(LISTS), help=argparse.SUPPRESS)
    summary = "Print a script that makes bash complete commands, flags and the names of bdevs and stores."
    add_printing_option(parser, "--bash-completion", lambda: "\n".join(_lines(parser)), summary)
