"""The record in a kernel library of its functions' signatures."""

import json
import re
from collections.abc import Mapping

from trtmc.errors import SignatureError
from trtmc.signature.parser import parse_signature

MANIFEST_SYMBOL = "trtmc_manifest"
MANIFEST_VERSION = 1


def check_function_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"the function name {name!r} must be a letter, then letters, digits or _")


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
