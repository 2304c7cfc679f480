"""The process that imports a CuTe DSL script, and writes FUNCTION.ARCHITECTURE.o."""

import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import cutlass.cute  # noqa: F401

from trtmc._signature.search import MARK
from trtmc.compile.cutedsl import variant_symbol
from trtmc.compile.manifest import check_function_name
from trtmc.compile.options import target_machine
from trtmc.compile.scripts import SEARCH, chosen_search, serve
from trtmc.errors import CompileError


def _compile(script: ModuleType, request: dict[str, Any], target: str, folder: Path) -> None:
    if not callable(export := getattr(script, "export", None)):
        raise CompileError("it must define export(options), which returns its functions")
    if search := chosen_search(getattr(export, MARK, None), request["search"]):
        parameters = inspect.signature(export).parameters
        takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        search = search.with_compiled(search.names if takes_all else parameters)
    (folder / SEARCH).write_text(json.dumps(search and search.record()))
    options = (
        f"--enable-tvm-ffi --gpu-arch sm_{target}" + " --generate-line-info" * request["line_info"]
    )
    for suffix, parts in (search.variants if search else {"": {}}).items():
        functions = export(options, **parts)
        _write(functions, request["rename"], suffix, target, folder)


def _write(functions: Any, rename: str | None, suffix: str, target: str, folder: Path) -> None:
    if not isinstance(functions, Mapping) or not functions:
        raise CompileError("its export must return {name: cute.compile(..., options=options), ...}")
    if rename is not None and len(functions) == 1:
        functions = dict.fromkeys([rename], *functions.values())
    for function, compiled in functions.items():
        check_function_name(function)
        compiled.export_to_c(
            str(folder / f"{function}{suffix}.{target}.o"),
            function_name=variant_symbol(function + suffix, target),
            enable_pic=True,
            export_only_tvm_ffi_symbols=True,
            # By default, the host code would need this machine's own CPU.
            host_cpu="x86-64" if target_machine() == "x86_64" else "generic",
        )


if __name__ == "__main__":
    serve(_compile)
