"""A completion script for bash, derived from the parser."""

import argparse
import shlex
from collections.abc import Iterator

from .about import add_printing_option

# _weft_rpc_describe COMMAND sets `flags`, and `takes[FLAG]` to the choices of each that has a value.
# With no reply, readline completes a file's name.
DRIVER = """\
_weft_rpc() {
	local word=$2 flag=$3 command='' flags i
	local -A takes
	_weft_rpc_describe ''
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} != -* ]]; then
			command=${COMP_WORDS[i]}
			_weft_rpc_describe "$command"
			break
		elif [[ ${takes[${COMP_WORDS[i]}]+yes} ]]; then
			((++i))
			[[ ${COMP_WORDS[i]} != = ]] || ((++i))
		fi
	done
	[[ $flag != = ]] || flag=${COMP_WORDS[COMP_CWORD - 2]}
	if [[ $flag == -* && ${takes[$flag]+yes} ]]; then
		mapfile -t COMPREPLY < <(compgen -W "${takes[$flag]}" -- "$word")
	elif [[ $word == -* ]]; then
		mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$word")
	elif [[ ! $command ]]; then
		mapfile -t COMPREPLY < <(compgen -W "$_weft_rpc_commands" -- "$word")
	fi
}
complete -o default -F _weft_rpc weft-rpc rpc.py"""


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


def _case(parser: argparse.ArgumentParser, names: list[str]) -> str:
    shown = [action for action in parser._actions if action.help != argparse.SUPPRESS]
    flags = " ".join(flag for action in shown for flag in action.option_strings)
    takes = " ".join(
        f"[{flag}]={shlex.quote(' '.join(action.choices or vars(action).get('suggestions', [])))}"
        for action in parser._actions
        for flag in action.option_strings
        if action.nargs != 0
    )
    return f"\t{' | '.join(map(shlex.quote, names))}) flags={shlex.quote(flags)} takes=({takes}) ;;"


def _lines(parser: argparse.ArgumentParser) -> Iterator[str]:
    commands = commands_of(parser)
    yield "# Completion for bash, printed by weft-rpc --bash-completion."
    yield f"_weft_rpc_commands={shlex.quote(' '.join(names[0] for names in commands.values()))}"
    yield "_weft_rpc_describe() {\n\tcase $1 in"
    yield _case(parser, [""])
    yield from (_case(command, names) for command, names in commands.items())
    yield "\t*) flags='' takes=() ;;\n\tesac\n}"
    yield DRIVER


def add_option(parser: argparse.ArgumentParser) -> None:
    summary = "Print a script that makes bash complete commands and flags."
    add_printing_option(parser, "--bash-completion", lambda: "\n".join(_lines(parser)), summary)
