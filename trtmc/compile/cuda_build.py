"""One build of CUDA C++: its compiler, its options, and its entries in the cache."""

import dataclasses
import io
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from trtmc._base.packaged import tvm_ffi_folder
from trtmc._library.device_code import find_symbol
from trtmc._library.kernel_library import functions_among
from trtmc.compile import linking, nvcc, nvrtc
from trtmc.compile.cache import Files, cached
from trtmc.compile.headers import with_own_headers, without_byte_order_marks
from trtmc.compile.intermediates import keep_files
from trtmc.compile.options import CudaOptions
from trtmc.compile.plain_source import mismatch_in, split_doubts
from trtmc.compile.sources import Headers, Source, reach_headers
from trtmc.compile.toolchain import Toolchain, cutlass_includes, installed_versions, report
from trtmc.compile.torch_sources import (
    torch_header_among,
    with_torch_headers,
    without_host_functions,
)
from trtmc.errors import CompileError, SignatureError

_FOLDER_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_PATH_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter", "-include")


def _paths_in(options: Sequence[str]) -> list[str]:
    """Returns whatever in the options might name a header, or a folder of them."""
    pieces = list(options)
    for separator in "=, ":
        pieces += [
            part for piece in pieces if separator in piece for part in piece.split(separator)
        ]
    pieces += [p.removeprefix(flag) for p in pieces for flag in _PATH_FLAGS if p.startswith(flag)]
    return [each for each in dict.fromkeys(pieces) if os.path.exists(each)]


@dataclass(frozen=True)
class CudaBuild:
    options: CudaOptions
    toolchain: Toolchain
    threads: int
    compiler: str | None = None
    host_options: tuple[str, ...] = ()
    keep: Path | None = None
    use_cache: bool = True
    warnings: dict[str, None] = dataclasses.field(default_factory=dict)  # of all its kernels

    def headers(self, sources: Sequence[Source]) -> Headers:
        flags = [*self.options.options, *self.host_options]
        flags += [os.environ.get(name, "") for name in _FLAG_VARIABLES]
        paths = _paths_in(flags)
        paths += [p for name in _FOLDER_VARIABLES for p in os.environ.get(name, "").split(":") if p]
        forced = "".join(f'#include "{os.path.abspath(p)}"\n' for p in paths if os.path.isfile(p))
        folders = [*self._own_folders(sources), *filter(os.path.isdir, paths)]
        headers = reach_headers([*sources, Source("options", os.fsencode(forced))], folders)
        hidden = any(each.startswith(("@", "--options-file", "-optf")) for each in flags)
        return dataclasses.replace(headers, complete=headers.complete and not hidden)

    def _own_folders(self, sources: Sequence[Source]) -> list[str]:
        return list(dict.fromkeys([*(each.folder for each in sources), *self.options.includes]))

    def _options_for(self, sources: Sequence[Source]) -> tuple[CudaOptions, bool]:
        """Returns the options for some sources, and whether they need CUTLASS.

        That comes from its wheel, unless the user has one.
        """
        names = self.headers(sources).elsewhere
        cutlass = any(name.startswith(("cutlass/", "cute/")) for name in names)
        has_own = any(os.path.isdir(f"{each}/cutlass") for each in self.options.includes)
        includes = self._own_folders(sources) + (
            cutlass_includes() if cutlass and not has_own else []
        )
        return dataclasses.replace(self.options, includes=tuple(includes)), cutlass or has_own

    def torch_header(self, sources: Sequence[Source]) -> str | None:
        """Returns a header of torch's that the sources include, and the user's folders lack."""
        return torch_header_among(self.headers(sources).elsewhere)

    def _cached(
        self,
        sources: Sequence[Source],
        settings: Callable[[], object],
        make: Callable[[], Files],
        label: str,
    ) -> Files:
        def key() -> object:
            headers = self.headers(sources)
            variables = [os.environ.get(name) for name in _FOLDER_VARIABLES + _FLAG_VARIABLES]
            known = sources, headers.digests, variables, settings(), installed_versions()
            return known if headers.complete else None

        files = cached(key, make, self.use_cache and self.keep is None)
        if self.keep:
            kept = {
                n.replace("unit", label, 1): d for n, d in files.items() if n.startswith("unit")
            }
            read = *(each.name for each in sources), *self.headers(sources).digests
            keep_files(self.keep, kept, frozenset(Path(each).resolve() for each in read))
        return files

    def device_code(
        self,
        sources: Sequence[Source],
        label: str,
        kernel: str | None = None,
        epilogue: Sequence[Source] = (),
    ) -> tuple[bytes, str]:
        """Returns a fatbin, and the symbol of the kernel that a C++ expression names."""
        options, cutlass = self._options_for(sources)
        if torch_header := self.torch_header(sources):
            options = with_torch_headers(options, torch_header)
        prefers_nvcc = cutlass or torch_header or self.toolchain.toolkit or not nvrtc.is_installed()
        uses_nvcc = self.compiler == "nvcc" or (self.compiler is None and bool(prefers_nvcc))
        keep, name = self.keep is not None, sources[0].name

        def pinned(place: Callable[[str], str] = os.path.abspath) -> list[Source]:
            folders = [each.folder for each in sources]
            own = (
                with_own_headers(each, self.options.includes, folders, place) for each in sources
            )
            return [*(map(without_host_functions, own) if torch_header else own), *epilogue]

        def with_nvcc() -> tuple[Files | None, str]:
            own = _for_cutlass(options) if cutlass else options
            files, log = nvcc.compile_unit(pinned(), own, self.toolchain, self.threads, keep=keep)
            if files and kernel:
                files["symbol"] = self._symbol(files["code"], kernel, pinned(), own)
            return files, log

        def with_nvrtc() -> tuple[Files | None, str]:
            with without_byte_order_marks(self.headers(sources)) as place:
                if place is None:
                    return nvrtc.compile_unit(pinned(), name, options, self.threads, kernel, keep)
                folders = *map(place, options.includes), *options.includes
                own = dataclasses.replace(options, includes=folders)
                return nvrtc.compile_unit(
                    pinned(place), place(name), own, self.threads, kernel, keep
                )

        def make() -> Files:
            compiler, (files, log) = ("nvcc", with_nvcc()) if uses_nvcc else ("NVRTC", with_nvrtc())
            if files is None and not uses_nvcc and nvrtc.lacks_host_library(log):
                if self.compiler is None and self.toolchain.has_nvcc:
                    compiler, (files, log) = "nvcc", with_nvcc()
                else:
                    log += "\nNVRTC has no host headers. If that is one, use --compiler nvcc."
            if files is None and (mismatch := mismatch_in(log)):
                raise SignatureError(f"{kernel} in {name}: {mismatch}")
            doubts, log = split_doubts(log)
            report(bool(files), log, f"{compiler} could not compile {name}")
            assert files is not None
            return files | {"doubts": "\n".join(doubts).encode()}

        def settings() -> object:
            return options, epilogue, uses_nvcc and self.toolchain.nvcc_version()

        files = self._cached(sources, settings, make, label)
        for doubt in files["doubts"].decode().splitlines():
            self.warnings[f"{(kernel or '').partition('<')[0]} in {name}: {doubt}"] = None
        return files["code"], files.get("symbol", b"").decode()

    def _symbol(self, code: bytes, kernel: str, unit: list[Source], options: CudaOptions) -> bytes:
        try:
            return find_symbol(code, kernel, unit[0].name).encode()
        except CompileError:
            # Several instances have its name. In PTX, a variable that holds it shows which it is.
            probe = Source("probe", f"__device__ void* trtmc_probe = (void*)&{kernel};".encode())
            files, _ = nvcc.compile_unit([*unit, probe], options, self.toolchain, 1, keep=True)
            ptx = b"".join(data for name, data in (files or {}).items() if name.endswith(".ptx"))
            if (found := re.search(rb"trtmc_probe = ([\w$]+)", ptx)) and found[1] in code:
                return found[1]
            raise

    def object_file(self, source: Source, defines: Sequence[str] = ()) -> tuple[bytes, list[str]]:
        """Compiles a source with host code. Returns the object and its TVM-FFI functions."""
        options, cutlass = self._options_for([source])
        is_cuda = source.name.endswith(".cu")

        def make() -> Files:
            if is_cuda:
                own = dataclasses.replace(
                    _for_cutlass(options) if cutlass else options,
                    includes=(*options.includes, str(tvm_ffi_folder() / "include")),
                    defines=(*options.defines, linking.DRIVER_API),
                )
                files, log = nvcc.compile_unit(
                    [source],
                    own,
                    self.toolchain,
                    self.threads,
                    with_host_code=True,
                    keep=bool(self.keep),
                )
                report(bool(files), log, f"nvcc could not compile {source.name}")
                assert files is not None
            else:
                flags = [f"-I{each}" for each in options.includes]
                flags += [f"-D{each}" for each in (*options.defines, *defines)]
                code = linking.compile_host(source, [*flags, *self.host_options], self.toolchain)
                files = {"code": code, "unit.o": code} if self.keep else {"code": code}
            return files | {"functions": " ".join(_functions_in(files["code"])).encode()}

        def settings() -> object:
            tools = self.toolchain.nvcc_version() if is_cuda else self.toolchain.cxx_version()
            return "object", options, defines, self.host_options, self.toolchain, tools

        files = self._cached([source], settings, make, Path(source.name).name)
        return files["code"], files["functions"].decode().split()


def _for_cutlass(options: CudaOptions) -> CudaOptions:
    return dataclasses.replace(options, options=("--expt-relaxed-constexpr", *options.options))


def _functions_in(object_file: bytes) -> list[str]:
    from elftools.elf.elffile import ELFFile

    table = ELFFile(io.BytesIO(object_file)).get_section_by_name(".symtab")
    symbols = table.iter_symbols() if table else ()  # type: ignore[attr-defined]
    return functions_among(each.name for each in symbols if each["st_shndx"] != "SHN_UNDEF")
