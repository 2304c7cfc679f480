"""Compiles hand-written host code, and links it into a library, with the user's C++ compiler."""

import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trtmc._base.packaged import packaged, tvm_ffi_folder
from trtmc._base.temporary import temporary_folder
from trtmc._library.kernel_library import FUNCTION_PREFIX
from trtmc.compile.cache import Files, cached, digests_of
from trtmc.compile.options import target_machine
from trtmc.compile.sources import Source, joined
from trtmc.compile.toolchain import Toolchain, installed_versions, report, run

DRIVER_API = "TVM_FFI_CUBIN_LAUNCHER_USE_DRIVER_API=1"
_COMPILED_AT_LINK = (".c", ".cc", ".s")
_SHIM = ("launcher/driver_shim", "launcher/driver_errors")
_RUNTIME_CHECKS = ("launcher/runtime_checks",)
_LAUNCHER = (
    *("core/json", "core/shape_expr", "core/float_expr", "core/tensor"),
    *("launcher/kernel_parameters", "launcher/launch_arguments"),
    *("launcher/launch_plan", "launcher/loaded_kernel", "launcher/plain_launcher"),
)
_ENTRIES = {
    "x86_64": "endbr64\nmov ${}, %edi\njmp trtmc_launch\n",
    "aarch64": "hint 34\nmov w0, {}\nb trtmc_launch\n",
}
_STACK = '.section .note.GNU-stack, "", @progbits\n'


@dataclass(frozen=True)
class HostCode:
    """What a module brings to a link."""

    files: Files  # objects, generated sources, and the data that those include
    toolchain: Toolchain
    archives: tuple[Path, ...] = ()
    options: tuple[str, ...] = ()
    checks_runtime: bool = False  # whether it launches with <<<...>>>


def _flags(toolchain: Toolchain) -> list[str]:
    flags = ["-O2", "-fPIC", "-fvisibility=hidden", "-ffunction-sections", f"-D{DRIVER_API}"]
    for name, folder in (
        ("tvm_ffi", tvm_ffi_folder() / "include"),
        ("cuda", toolchain.cuda_include),
    ):
        flags += ["-isystem", str(folder), f"-ffile-prefix-map={folder}={name}"]
    return flags


def _language(name: str) -> list[str]:
    if name.endswith(".s"):
        return ["-x", "assembler"]
    return ["-x", "c"] if name.endswith(".c") else ["-x", "c++", "-std=c++17"]


def compile_host(source: Source, flags: Sequence[str], toolchain: Toolchain) -> bytes:
    """Returns the object file."""
    with temporary_folder() as scratch:
        unit, output = Path(scratch, "unit"), Path(scratch, "unit.o")
        unit.write_bytes(joined([source]))
        command = [*toolchain.cxx, *_language(source.name), *_flags(toolchain), *flags]
        outcome = run([*command, f"-ffile-prefix-map={scratch}=.", "-c", unit, "-o", output])
        report(*outcome, f"the C++ compiler could not compile {source.name}")
        return output.read_bytes()


def embedded(symbols: Sequence[str], data: bytes) -> Files:
    """Returns the files that embed data under hidden symbols, with the NUL that PTX needs."""
    name = hashlib.sha256(data).hexdigest()[:32]
    labels = "".join(f".globl {each}\n.hidden {each}\n{each}:\n" for each in symbols)
    source = f'.section .rodata\n.balign 64\n{labels}.incbin "{name}.bin"\n.byte 0\n{_STACK}'
    return {f"{symbols[0]}.s": source.encode(), f"{name}.bin": data}


def launcher_entries(functions: Sequence[str], data: bytes) -> Files:
    """Returns the counterpart of entries.S, for a launcher that is linked with host code."""
    source = ".text\n.balign 16\n"
    for index, name in enumerate(FUNCTION_PREFIX + each for each in functions):
        source += f".globl {name}\n.type {name}, @function\n{name}:\n"
        source += _ENTRIES[target_machine()].format(index)
    return {"entries.s": (source + _STACK).encode()} | embedded(["trtmc_launch_data"], data)


def _own_objects(names: Sequence[str], toolchain: Toolchain, use_cache: bool) -> Files:
    """Compiles the parts of plugin/launcher that a library needs."""
    root = packaged("native")
    flags = [f"-I{root}", f"-ffile-prefix-map={root}=trtmc"]

    def key() -> object:
        own = digests_of(sorted(each for each in root.rglob("*") if each.is_file()))
        return names, own, toolchain, toolchain.cxx_version(), installed_versions()

    def make() -> Files:
        sources = (Source(f"{n}.cc", (root / f"plugin/{n}.cc").read_bytes()) for n in names)
        return {f"{Path(s.name).stem}.o": compile_host(s, flags, toolchain) for s in sources}

    return cached(key, make, use_cache)


def _link(files: Mapping[str, bytes], tail: Sequence[object], toolchain: Toolchain) -> Files:
    root, cxx = packaged("native"), toolchain.cxx
    with temporary_folder() as scratch:
        for name, data in files.items():
            Path(scratch, name).write_bytes(data)
        objects = [name for name in files if name.endswith(".o")]
        for name in (name for name in files if name.endswith(_COMPILED_AT_LINK)):
            objects.append(f"{name}.o")
            command = [*cxx, *_language(name), *_flags(toolchain), f"-I{root}", "-c", name]
            report(*run([*command, "-o", objects[-1]], Path(scratch)), f"cannot compile {name}")
        command = [
            *cxx,
            "-shared",
            "-o",
            f"{scratch}/library",
            *(f"{scratch}/{n}" for n in objects),
        ]
        command += ["-Xlinker", f"--version-script={root}/plugin/launcher/exports.lds"]
        command += ["-Wl,-z,defs,-z,noexecstack,--gc-sections,--allow-shlib-undefined"]
        # Linked in and hidden, the C++ library need not be on the machine that runs the kernel.
        if os.path.isabs(run([*cxx, "-print-file-name=libstdc++.a"])[1]):
            command += ["-static-libstdc++", "-shared-libgcc"]
        libraries = [tvm_ffi_folder() / "lib/libtvm_ffi.so", "-ldl", "-lpthread", "-lrt"]
        report(*run([*command, *tail, *libraries]), "the library cannot be linked")
        return {"library": Path(scratch, "library").read_bytes()}


def link(parts: Sequence[HostCode], generated: Files, has_plain: bool, use_cache: bool) -> bytes:
    toolchains = {each.toolchain for each in parts} - {Toolchain()}
    if len(toolchains) > 1:
        raise ValueError("the modules name different toolkits or host compilers; use one of each")
    toolchain = toolchains.pop() if toolchains else Toolchain()
    checks_runtime = any(each.checks_runtime for each in parts)
    files = dict(generated)
    for index, part in enumerate(parts):
        files |= {f"{index}-" * n.endswith((".o", ".cc")) + n: d for n, d in part.files.items()}
    for names in (_SHIM, _RUNTIME_CHECKS * checks_runtime, _LAUNCHER * has_plain):
        files |= _own_objects(names, toolchain, use_cache) if names else {}
    options = [option for part in parts for option in part.options]
    tail: list[object] = [*options, *dict.fromkeys(a for part in parts for a in part.archives)]
    tail.append(toolchain.static_runtime)
    if checks_runtime:
        wraps = packaged("native/plugin/launcher/runtime_checks.flags").read_text().split()
        tail += [f"-Wl,{each}" for each in wraps]

    def key() -> object:
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        return digests, tail, toolchain.cxx_version(), installed_versions()

    # An option can name any library, whose changes the key would miss.
    make = functools.partial(_link, files, tail, toolchain)
    return cached(key, make, use_cache and not options)["library"]
