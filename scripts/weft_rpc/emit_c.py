"""The schema as C: a struct and a table for each method's parameters, and a prototype for its handler."""

import json
import re

from . import emit_effects
from .schema import UNSIGNED_BITS, Field, Method, Refusal, Schema

BANNER = (
    "/* Generated from lib/mgmt/schema by scripts/generate_rpc.py. Do not edit. */\n/* clang-format off */"
)
FIELDS_MAX = 64  # WEFT_RPC_FIELDS_MAX
STRING_MAX = 4095

TYPES = {
    "bool": ("bool ", "BOOL"),
    **{name: (f"uint{bits}_t ", "UINT") for name, bits in UNSIGNED_BITS.items()},
    "i32": ("int32_t ", "INT"),
    "enum": ("uint32_t ", "ENUM"),
    "flags": ("uint32_t ", "FLAGS"),
    "string": ("const char *", "STRING"),
    "strings": ("struct weft_rpc_strings ", "STRINGS"),
    "numbers": ("const struct cJSON *", "ANY"),  # for the handler to check
    "map": ("const struct cJSON *", "ANY"),  # which the handler checks
    "uuid": ("struct weft_uuid ", "UUID"),
    "hex": ("uint8_t ", "HEX"),
    "json": ("const struct cJSON *", "ANY"),
    "object": ("struct weft_params_{object} ", "OBJECT"),
}
PHASES = {
    "startup": "WEFT_PHASE_STARTUP",
    "runtime": "WEFT_PHASE_RUNTIME",
    "any": "WEFT_PHASE_STARTUP | WEFT_PHASE_RUNTIME",
}


def _check(method: Method) -> None:
    """What the C code takes on trust."""
    if len(method.params) > FIELDS_MAX:
        raise ValueError(f"{method.name} has more than {FIELDS_MAX} parameters")
    if any(member.members for each in method.params for member in each.members):
        raise ValueError(f"{method.name} has an object within an object, where rpc/unknown.c does not look")
    quotable = {each.name for each in method.params if each.type == "string" or each.type in UNSIGNED_BITS}
    for refusal in *method.errors.values(), *(each.refusal for each in method.params if each.refusal):
        if "{" in re.sub(r"\{(\w+)\}", lambda match: "" if match[1] in quotable else "{", refusal.message):
            raise ValueError(f"{method.name}: {refusal.message!r} names no string or unsigned parameter")


def _member(field: Field) -> str:
    length = f"[{field.bytes}]" if field.bytes else ""
    return f"\t{TYPES[field.type][0].format(object=field.object)}{field.name}{length};"


def _struct(name: str, fields: list[Field]) -> list[str]:
    return [f"struct weft_params_{name} {{", *map(_member, fields), "};", ""]


def _prototype(method: Method) -> str:
    params = f", const struct weft_params_{method.name} *params" if method.params else ""
    return f"int weft_handle_{method.name}(struct weft_rpc_call *call{params});"


def header(schema: Schema) -> str:
    lines = [BANNER, "#pragma once", "", '#include "mgmt/schema/effect.h"', '#include "weft/uuid.h"', ""]
    lines += emit_effects.declarations(schema)
    for name, members in schema.objects.items():
        lines += _struct(name, members)
    for method in schema.methods:
        lines += _struct(method.name, method.params) if method.params else []
    lines += [_prototype(method) for method in schema.methods if not method.ignored]
    lines += [
        "",
        *(f"extern const struct weft_rpc_method weft_method_{each.name};" for each in schema.methods),
    ]
    lines += ["", "/* Each ends with NULL. */", "extern const struct weft_rpc_method *const weft_methods[];"]
    lines += ["extern const char *const *const weft_methods_skipped_in_files;"]
    lines += ["extern const char *const *const weft_other_sections;", ""]
    return "\n".join(lines)


def _names(names: list[str]) -> str:
    return f"(const char *const[]){{ {', '.join(map(json.dumps, names))}, NULL }}"


def _refusal(cause: str, refusal: Refusal) -> str:
    return f"{{ {cause}, {refusal.code}, {json.dumps(refusal.message) if refusal.code else 'NULL'} }}"


def _default(field: Field) -> dict[str, str]:
    if field.default is None:
        return {}
    if field.type == "string":
        return {"default_text": json.dumps(field.default)}
    number = field.choices[field.default] if isinstance(field.default, str) else str(int(field.default))
    return {"default_number": f"(uint64_t){number}" if field.type == "i32" else number, "has_default": "true"}


def _bounds(field: Field) -> dict[str, str]:
    if field.type == "string":
        return {"max": str(field.max or STRING_MAX)}
    if field.type in UNSIGNED_BITS:
        return {"min": str(field.min or ""), "max": str(field.max or f"UINT{UNSIGNED_BITS[field.type]}_MAX")}
    return {}


def _switches(owner: Field | Method, *names: str) -> dict[str, str]:
    return {name: "true" for name in names if getattr(owner, name)}


def _field(owner: str, field: Field) -> str:
    choices = "".join(f"{{ {json.dumps(name)}, {value} }}, " for name, value in field.choices.items())
    members = {
        **_bounds(field),
        **_default(field),
        **_switches(field, "required", "zero_is_default", "ignored", "new_nqn", "unsaved", "secret"),
        "aliases": _names(field.aliases) if field.aliases else "",
        "choices": choices and f"(const struct weft_rpc_choice[]){{ {choices}{{ NULL, 0 }} }}",
        "shape": field.object and f"&{field.object}_shape",
        "scope": field.scope and json.dumps(field.scope),
        "unsupported": field.unsupported and json.dumps(field.unsupported),
        "refusal": f"&(const struct weft_rpc_refusal){_refusal('0', field.refusal)}" if field.refusal else "",
    }
    rest = "".join(f", .{name} = {value}" for name, value in members.items() if value)
    kind = f"WEFT_RPC_{TYPES[field.type][1]}"
    return f"\t{{ WEFT_RPC_FIELD(struct weft_params_{owner}, {field.name}, {kind}){rest} }},"


def _shape(name: str, fields: list[Field]) -> list[str]:
    return [
        f"static const struct weft_rpc_field {name}_fields[] = {{",
        *(_field(name, each) for each in fields),
        "};",
        f"static const struct weft_rpc_shape {name}_shape = "
        f"{{ WEFT_RPC_SHAPE(struct weft_params_{name}, {name}_fields) }};",
        "",
    ]


def _adapter(method: Method) -> list[str]:
    return [
        f"static int handle_{method.name}(struct weft_rpc_call *call, const void *params)",
        "{",
        f"\treturn weft_handle_{method.name}(call{', params' if method.params else ''});",
        "}",
        "",
    ]


def _method(schema: Schema, method: Method) -> list[str]:
    refusals = [_refusal(f"-{cause}", each) for cause, each in method.errors.items() if cause.isupper()]
    refusals.append(_refusal("0", method.errors["other"]))
    members = {
        "name": json.dumps(method.name),
        "aliases": _names(method.aliases) if method.aliases else "",
        "params": f"&{method.name}_shape" if method.params else "&no_params",
        "handle": "" if method.ignored else f"handle_{method.name}",
        "bad_params": _refusal("0", method.errors["params"]),
        "refusals": f"(const struct weft_rpc_refusal[]){{ {', '.join(refusals)} }}",
        "phases": PHASES[method.phase],
        **_switches(method, "waits"),
        "effect": emit_effects.effect(schema, method),
    }
    return [
        *(_shape(method.name, method.params) if method.params else []),
        *([] if method.ignored else _adapter(method)),
        f"const struct weft_rpc_method weft_method_{method.name} = {{",
        *(f"\t.{name} = {value}," for name, value in members.items() if value),
        "};",
        "",
    ]


def source(schema: Schema) -> str:
    includes = sorted(["errno.h", *schema.includes], key=lambda name: ("/" in name, name))
    lines = [BANNER, '#include "mgmt/generated/methods.h"', ""]
    lines += [f'#include "{name}"' if "/" in name else f"#include <{name}>" for name in includes]
    lines += ["", "static const struct weft_rpc_shape no_params;", "", *emit_effects.definitions(schema)]
    for name, members in schema.objects.items():
        lines += _shape(name, members)
    for method in schema.methods:
        _check(method)
        lines += _method(schema, method)
    lines += ["const struct weft_rpc_method *const weft_methods[] = {"]
    lines += [*(f"\t&weft_method_{method.name}," for method in schema.methods), "\tNULL,", "};", ""]
    lines += [
        f"const char *const *const weft_methods_skipped_in_files = {_names(schema.skipped_in_files)};",
        f"const char *const *const weft_other_sections = {_names(schema.other_sections)};",
        "",
    ]
    return "\n".join(lines)
