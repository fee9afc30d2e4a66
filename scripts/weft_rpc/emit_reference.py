"""The schema as the reference half of doc/rpc.md."""

from collections.abc import Iterator

from .schema import Field, Method, Schema, spell

MARKER = "<!-- The rest is generated from lib/mgmt/schema by scripts/generate_rpc.py. -->"
PHASES = {
    "startup": "Allowed only in the start-up phase.",
    "any": "Also allowed in the start-up phase.",
    "runtime": "",
}


def _code(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _prose(text: str) -> str:
    return text.replace("<", "&lt;")


def _leaves(fields: list[Field], prefix: str = "") -> Iterator[tuple[str, Field]]:
    for field in fields:
        if field.members:
            yield from _leaves(field.members, f"{field.name}.")
        else:
            yield prefix + field.name, field


def _type(field: Field) -> str:
    if field.choices:
        return f"{'one' if field.type == 'enum' else 'any'} of {_code(list(field.choices))}"
    if field.type == "hex":
        return f"{2 * field.bytes} hex digits"
    return field.type + (f", at most {field.max}" if field.max else "")


def _argument(field: Field) -> str:
    if field.cli in ("positional", "mebibytes"):
        return "positional" if field.cli == "positional" else "positional, in MiB"
    flags = field.cli.split() if field.cli is not None else ["--" + field.name.replace("_", "-")]
    off = f"off: `{field.cli_off.split()[0]}`" if field.cli_off else ""
    return "; ".join(filter(None, [_code(flags[:1]), off]))


def _row(name: str, field: Field) -> str:
    default = "required" if field.required else "" if field.default is None else f"`{spell(field.default)}`"
    scope = f"{field.scope} only. " if field.scope else ""
    older = f" Also called {_code(field.aliases)}." if field.aliases else ""
    return (
        f"| `{name}` | {_type(field)} | {default} | {_argument(field)} | {scope}{_prose(field.help)}{older} |"
    )


def _parameters(method: Method) -> list[str]:
    rows, ignored = [], []
    refused: dict[str, list[str]] = {}
    for name, field in _leaves(method.params):
        if name == "tgt_name":  # The prose above the reference covers it.
            continue
        if field.unsupported:
            refused.setdefault(field.unsupported, []).append(name)
        elif field.ignored or method.ignored:
            ignored.append(name)
        else:
            rows.append(_row(name, field))
    lines = (
        ["| Parameter | Type | Default | rpc.py | Meaning |", "|---|---|---|---|---|", *rows, ""]
        if rows
        else []
    )
    if ignored:
        lines.append(f"- Ignored: {_code(ignored)}.")
    return lines + [
        f"- Refused, because weft does not support {feature}: {_code(names)}."
        for feature, names in refused.items()
    ]


def _series(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _effect(schema: Schema, method: Method) -> list[str]:
    """Only what a reader would not take for granted."""
    titles: dict[str, dict[str, None]] = {}
    for relation, reference in method.links:
        kind = schema.kinds[reference.split()[0]]
        titles.setdefault(relation, {})[kind.title or kind.name] = None
    if method.transient:
        return ["- The effect of this call is not saved."]
    facts = [f"{relation} its {_series(list(names))}" for relation, names in titles.items()]
    return (
        [f"- [In the saved state](operations.md#what-has-to-wait), the object {_series(facts)}."]
        if facts
        else []
    )


def _method(schema: Schema, method: Method) -> list[str]:
    notes = [
        _prose(method.help),
        PHASES[method.phase],
        "This call can wait, and [later calls may overtake it](#the-socket)." if method.waits else "",
        f"Also called {_code(method.aliases)}." if method.aliases else "",
    ]
    lines = [f"### {method.name}", "", " ".join(filter(None, notes)), "", *_parameters(method)]
    lines += [
        f"- Error {each.code} `{each.message}`: {each.when}." for each in method.errors.values() if each.when
    ]
    return [*lines, *_effect(schema, method), f"- Result: {method.result}", ""]


def reference(schema: Schema) -> str:
    lines = [MARKER, ""]
    for area in schema.areas:
        lines += [f"## {area.title}", "", *([area.intro, ""] if area.intro else [])]
        for method in area.methods:
            lines += _method(schema, method)
    return "\n".join(lines)
