"""The record in a kernel library of its functions' signatures."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from trtmc.errors import CompileError, SignatureError
from trtmc.signature.parser import parse_signature

FUNCTION_PREFIX = "__tvm_ffi_"
MANIFEST_SYMBOL = "trtmc_manifest"
MANIFEST_VERSION = 1


def check_function_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"the function name {name!r} must be a letter, then letters, digits or _")


def functions_among(symbols: Iterable[str]) -> list[str]:
    """tvm-ffi keeps data under the same prefix, with one more underscore."""
    found = (re.fullmatch(f"{FUNCTION_PREFIX}([^_.][^.]*)", each) for each in symbols)
    return sorted(each[1] for each in found if each)


def declared_signatures(
    functions: Sequence[str], given: str | Mapping[str, str] | None, function: str | None
) -> dict[str, str | None]:
    """One signature is that of `function`, or else of the only function, or else of `run`."""
    chosen = function or (functions[0] if len(functions) == 1 else "run")
    named = {chosen: given} if isinstance(given, str) else dict(given or {})
    if unknown := {*named, *([function] if function else [])} - set(functions):
        raise CompileError(f"there is no function {min(unknown)!r}, only {', '.join(functions)}")
    manifest_bytes(named)
    return {name: named.get(name) for name in functions}


def manifest_bytes(signatures: Mapping[str, str]) -> bytes:
    functions = {}
    for name, text in signatures.items():
        check_function_name(name)
        try:
            functions[name] = {"signature": parse_signature(text).text}
        except SignatureError as error:
            raise SignatureError(f"{name}: {error}") from None
    return json.dumps({"version": MANIFEST_VERSION, "functions": functions}).encode() + b"\0"


def manifest_source(signatures: Mapping[str, str]) -> str:
    """C source. Its references make a signature for a missing function an error of the link."""
    data = ",".join(map(str, manifest_bytes(signatures)))
    lines = [f'__attribute__((visibility("default"))) const char {MANIFEST_SYMBOL}[] = {{{data}}};']
    for name in signatures:
        lines.append(f"int __tvm_ffi_{name}();")
        lines.append(
            f"__attribute__((used, retain)) static int (*const {name}_)() = __tvm_ffi_{name};"
        )
    return "\n".join(lines) + "\n"
