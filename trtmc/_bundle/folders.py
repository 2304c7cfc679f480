"""From a bundle to a folder that runs anywhere, with or without Python."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trtmc._base.files import PathLike, atomic_folder, atomic_write, write_files
from trtmc._base.log import warn
from trtmc._base.members import CHECKSUMS, MANIFEST, PLAN, checksums_of
from trtmc._bundle import kernel_files, repositories
from trtmc._bundle.bundle import TOKENIZER_FILES, WEIGHTS, Bundle
from trtmc._bundle.kernel_files import held_libraries, kernel_members
from trtmc._bundle.library_fit import warn_of_misfits
from trtmc._bundle.runtime_files import RuntimeFiles
from trtmc._library.kernel_library import read_library
from trtmc._tensorrt.kernel_scopes import Kernels, Scope, checked_kernels
from trtmc._tensorrt.plan_contents import embeds_plugin
from trtmc.errors import BundleError, KernelError


def _libraries(bundle: Bundle, named: Scope, runtime: RuntimeFiles) -> Scope:
    needed = bundle.manifest.kernels
    if unused := named.keys() - needed:
        called = ", ".join(needed) or "no kernel"
        raise KernelError(f"{bundle.path} does not call {min(unused)}; it calls {called}")
    found = named | held_libraries(bundle, (name for name in needed if name not in named))
    for name in needed:
        if (own := found.get(name) or runtime.shipped(name)) is None:
            if embeds_plugin(bundle.engine(0)):
                continue
            raise KernelError(
                f"{bundle.path} does not hold the kernel {name}; build with --embed-kernels, or "
                f"name it with --byok-library LIBRARY --byok-function FUNCTION --byok-name {name}"
            )
        library = read_library(own[0])
        if own[1] not in library.signatures:
            listed = ", ".join(library.signatures) or "none"
            raise KernelError(f"{own[0]} has no function {own[1]!r}; its functions: {listed}")
        found[name] = own
    runtime.check(found)
    warn_of_misfits(found, bundle.manifest.engines, bundle.manifest.gpu)
    return found


def _checksums(files: Mapping[str, Any]) -> bytes:
    # People edit kernels.json, to give an engine other kernels.
    return checksums_of({n: data for n, data in files.items() if n != kernel_files.FILE_NAME})


def write_folder(folder: Path, files: Mapping[str, Any], copied: Mapping[str, Path]) -> None:
    """Writes files, and copies of others that may be too large for memory, with their checksums."""
    checksums = _checksums(files)
    write_files(folder, files)
    for name, source in copied.items():
        if name == CHECKSUMS or (folder / name).exists():
            raise FileExistsError(f"the folder has a {name} of its own, so rename {source}")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256()
        with source.open("rb") as original, atomic_write(folder / name) as copy:
            while block := original.read(1 << 24):
                digest.update(block)
                copy.write(block)
        checksums += os.fsencode(f"{digest.hexdigest()}  {name}\n")
    write_files(folder, {CHECKSUMS: checksums})


def export(
    bundle: PathLike,
    folder: PathLike,
    *,
    kernels: Kernels | None = None,
    triton: bool = False,
    model_name: str | None = None,
    model_version: int | None = None,
    max_batch_size: int | None = None,
    target_packages: PathLike | None = None,
) -> Path:
    """Writes a bundle as a folder that runs without Python. It needs no GPU, and runs no kernel.

    Args:
        bundle: A bundle, a bare plan, or a folder that was exported before.
        folder: A new or empty folder. With `triton`, a model repository, which may exist.
        kernels: The library and function of each kernel that the bundle lacks, or whose own is to
            be replaced, by its name.
        triton: Whether to write a model repository of Triton Inference Server.
        model_name: The model's name there. By default, the bundle's.
        model_version: Its version there, 1 by default.
        max_batch_size: Says that the first axis of every input and output is a batch, so that the
            server joins requests, up to this size.
        target_packages: For a machine with another processor: a folder that pip has installed that
            machine's trtmc into.

    Returns:
        The folder that has the manifest.

    Raises:
        BundleError: If the bundle is damaged, or has an input or output that Triton cannot serve.
        KernelError: If a kernel is neither in the bundle nor named.
        FileExistsError: If the folder, or that version of the model, is not empty.
    """
    repositories.check_model(model_name, model_version, max_batch_size)
    if not triton and (model_name, model_version, max_batch_size) != (None, None, None):
        raise ValueError(
            "a model's name, version and batch are for a repository; ask for triton too"
        )
    opened, runtime = Bundle(bundle), RuntimeFiles(target_packages)
    if triton and opened.manifest.weights:
        raise BundleError(
            f"{bundle} has external weights, which Triton would ask of each request; build it "
            "with --no-external-weights"
        )
    libraries = _libraries(opened, checked_kernels(kernels or {}), runtime)
    # Every name is trtmc's, and none the bundle's, so nothing can land outside the folder.
    engines = [
        dataclasses.replace(each, file=f"model_{i}.plan" if i else PLAN)
        for i, each in enumerate(opened.manifest.engines)
    ]
    manifest = dataclasses.replace(opened.manifest, engines=engines)
    files: dict[str, Any] = {MANIFEST: manifest.text(), **kernel_members(manifest, libraries)}
    files |= {each.file: opened.engine(i) for i, each in enumerate(engines)}
    files |= {name: opened.member(name) for name in TOKENIZER_FILES if name in opened.names}
    if manifest.weights:
        files[WEIGHTS] = opened.member(WEIGHTS)
    files |= runtime.read()
    files[CHECKSUMS] = _checksums(files)
    if triton:
        if manifest.backend != "trt":
            warn("Triton's backend is for TensorRT, and will not load a plan of TensorRT-RTX")
        name = model_name or repositories.default_model_name(Path(bundle))
        return repositories.add_version(
            Path(folder), name, model_version or 1, manifest, files, max_batch_size or 0
        )
    with atomic_folder(folder) as partial:
        write_files(partial, files)
    return Path(folder)
