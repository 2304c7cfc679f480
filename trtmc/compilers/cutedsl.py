"""A CuTe DSL script to object files, and the C++ that picks among their architectures."""

import importlib.util
import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template
from types import ModuleType

from trtmc.compilers.manifest import check_function_name
from trtmc.compilers.options import DEFAULT_ARCHITECTURES, Architecture
from trtmc.errors import CompileError

_OLDEST = 80


@dataclass(frozen=True)
class Export:
    objects: tuple[Path, ...]
    dispatcher: str


def _import_script(script: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(script.stem, script)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(script.parent))
    spec.loader.exec_module(module)
    return module


def _symbol(function: str, architecture: Architecture) -> str:
    return f"trtmc_variant_{function}_sm_{architecture}"


def _dispatcher(variants: Mapping[str, list[Architecture]]) -> str:
    template = Template(Path(__file__).with_name("dispatcher.cc.in").read_text())
    parts = []
    for function, architectures in variants.items():
        symbols = [f"__tvm_ffi_{_symbol(function, each)}" for each in architectures]
        rows = [
            f'{{"{each}", {each.capability}, {str(each.suffix == "a").lower()}, {symbol}}}'
            for each, symbol in zip(architectures, symbols, strict=True)
        ]
        parts.append(
            template.substitute(function=function, symbols=", ".join(symbols), rows=", ".join(rows))
        )
    return "\n".join(parts)


def export_objects(script: Path, architectures: tuple[Architecture, ...], folder: Path) -> Export:
    """Calls the script's `export(options)` once for each architecture."""
    wanted = architectures or DEFAULT_ARCHITECTURES
    targets = [each for each in wanted if each.capability >= _OLDEST]
    if not targets:
        raise CompileError(f"{script}: CuTe DSL needs architecture {_OLDEST} or newer")
    export = getattr(_import_script(script), "export", None)
    if not callable(export):
        raise CompileError(f"{script} must define export(options), which returns its functions")
    objects = []
    variants = defaultdict(list)
    for architecture in targets:
        functions = export(f"--enable-tvm-ffi --gpu-arch sm_{architecture}")
        if not isinstance(functions, Mapping) or not functions:
            raise CompileError(f"{script}: export must return {{name: cute.compile(...), ...}}")
        for function, compiled in functions.items():
            check_function_name(function)
            symbol = _symbol(function, architecture)
            objects.append(folder / f"{symbol}.o")
            variants[function].append(architecture)
            compiled.export_to_c(
                str(objects[-1]),
                function_name=symbol,
                enable_pic=True,
                export_only_tvm_ffi_symbols=True,
                host_cpu="x86-64",  # by default, the host code would need this machine's CPU
            )
    return Export(tuple(objects), _dispatcher(variants))
