"""The process that imports a CuTe DSL script, and writes FUNCTION.ARCHITECTURE.o."""

from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import cutlass.cute  # noqa: F401

from trtmc.compile.cutedsl import variant_symbol
from trtmc.compile.manifest import check_function_name
from trtmc.compile.scripts import serve
from trtmc.errors import CompileError


def _compile(script: ModuleType, rename: str | None, target: str, folder: Path) -> None:
    if not callable(export := getattr(script, "export", None)):
        raise CompileError("it must define export(options), which returns its functions")
    functions = export(f"--enable-tvm-ffi --gpu-arch sm_{target}")
    if not isinstance(functions, Mapping) or not functions:
        raise CompileError("its export must return {name: cute.compile(..., options=options), ...}")
    if rename is not None and len(functions) == 1:
        functions = dict.fromkeys([rename], *functions.values())
    for function, compiled in functions.items():
        check_function_name(function)
        compiled.export_to_c(
            str(folder / f"{function}.{target}.o"),
            function_name=variant_symbol(function, target),
            enable_pic=True,
            export_only_tvm_ffi_symbols=True,
            host_cpu="x86-64",  # by default, the host code would need this machine's CPU
        )


if __name__ == "__main__":
    serve(_compile)
