"""Writes a kernel library's manifest: the signatures and the searches of its functions."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from trtmc._library.kernel_library import MANIFEST_SYMBOL, MANIFEST_VERSION
from trtmc._signature.limits import LaunchLimits
from trtmc._signature.parser import parse_signature
from trtmc._signature.search import Search, checked_search
from trtmc.errors import CompileError, SignatureError

Launches = Mapping[str, Sequence[LaunchLimits]]


def check_function_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"the function name {name!r} must be a letter, then letters, digits or _")


def _by_function(functions: Sequence[str], given: Any, function: str | None) -> dict[str, Any]:
    """Returns settings by the names of their functions.

    What is given alone is for `function`, or else for the only function, or else for `run`.
    """
    chosen = function or (functions[0] if len(functions) == 1 else "run")
    named = dict(given) if isinstance(given, Mapping) else {} if given is None else {chosen: given}
    if unknown := {*named, *([function] if function else [])} - set(functions):
        raise CompileError(f"there is no function {min(unknown)!r}, only {', '.join(functions)}")
    return named


def declared_signatures(
    functions: Sequence[str], given: str | Mapping[str, str] | None, function: str | None
) -> dict[str, str | None]:
    named = _by_function(functions, given, function)
    manifest_bytes(named, {})
    return {name: named.get(name) for name in functions}


def declared_searches(
    signatures: Mapping[str, str | None],
    given: Search | Mapping[str, Search] | None,
    function: str | None,
) -> dict[str, Search]:
    named = _by_function(list(signatures), given, function)
    searches = {name: checked_search(each) for name, each in named.items()}
    manifest_bytes({name: text for name, text in signatures.items() if text}, searches)
    return searches


def manifest_bytes(
    signatures: Mapping[str, str], searches: Mapping[str, Search], launches: Launches | None = None
) -> bytes:
    functions: dict[str, dict[str, Any]] = {name: {} for name in (*signatures, *searches)}
    for name, entry in functions.items():
        check_function_name(name)
        if own := (launches or {}).get(name):
            entry["launches"] = [each.record() for each in own]
        try:
            if name in signatures:
                entry["signature"] = parse_signature(signatures[name]).text
            if name in searches:
                entry["search"] = searches[name].record()
            if name in signatures and name in searches:
                searches[name].fitted(parse_signature(signatures[name]))
        except SignatureError as error:
            raise SignatureError(f"{name}: {error}") from None
    is_listed = any(each.listed for each in searches.values())
    version = MANIFEST_VERSION if is_listed else 2 if searches else 1
    return json.dumps({"version": version, "functions": functions}).encode() + b"\0"


def manifest_source(
    signatures: Mapping[str, str], searches: Mapping[str, Search], launches: Launches | None = None
) -> str:
    """Returns a manifest as C source, which fails to link if it names a missing function."""
    data = ",".join(map(str, manifest_bytes(signatures, searches, launches)))
    lines = [f'__attribute__((visibility("default"))) const char {MANIFEST_SYMBOL}[] = {{{data}}};']
    for name in {**signatures, **searches}:
        lines.append(f"int __tvm_ffi_{name}();")
        lines.append(
            f"__attribute__((used, retain)) static int (*const {name}_)() = __tvm_ffi_{name};"
        )
    return "\n".join(lines) + "\n"
