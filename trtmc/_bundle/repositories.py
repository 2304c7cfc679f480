"""Adds a version of a model to a model repository of Triton Inference Server."""

import contextlib
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trtmc._base.files import atomic_folder, atomic_write, check_new_folder, write_files
from trtmc._base.log import warn
from trtmc._base.members import PLAN
from trtmc._bundle import kernel_files
from trtmc._bundle.bundle import Manifest
from trtmc._bundle.ports import ports_of
from trtmc._bundle.triton_config import triton_config

_CONFIG = "config.pbtxt"
_MAX_NAME_LENGTH = 128


def default_model_name(bundle: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", bundle.resolve().stem)[:_MAX_NAME_LENGTH] or "model"


def check_model(name: object, version: object, max_batch_size: object) -> None:
    allowed = f"[A-Za-z0-9_-][A-Za-z0-9_.-]{{0,{_MAX_NAME_LENGTH - 1}}}"
    if name is not None and not (isinstance(name, str) and re.fullmatch(allowed, name)):
        raise ValueError(
            f"the model's name is {name!r}; use up to {_MAX_NAME_LENGTH} letters, digits, _ and -"
        )
    if version is not None and (type(version) is not int or not 1 <= version < 2**63):
        raise ValueError(f"the model's version is {version!r}; use a whole number from 1 up")
    if max_batch_size is not None and (
        type(max_batch_size) is not int or not 1 <= max_batch_size < 2**31
    ):
        raise ValueError(f"max_batch_size is {max_batch_size!r}; use a whole number from 1 up")


def _check_told_apart(repository: Path, listing: bytes) -> None:
    """Refuses a version whose engine has the id of one with other kernels."""
    new = kernel_files.read_listing(listing, repository)
    own = {each.name: each for each in new.kernels}
    for path in repository.glob(f"[!.]*/[!.]*/{kernel_files.FILE_NAME}"):
        old = kernel_files.read_listing(path.read_bytes(), path.parent)
        differing = [each.name for each in old.kernels if own.get(each.name, each) != each]
        if differing and set(old.engines or ()) & set(new.engines or ()):
            raise ValueError(
                f"{path.parent} has another {differing[0]}, and a server could not tell its engine "
                "from this one; build the bundle again"
            )


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _write_config(path: Path, text: bytes) -> None:
    if not path.exists():
        with atomic_write(path) as file:
            file.write(text)
    elif path.read_bytes() != text:
        warn(f"{path} stays as it is; check that it fits this version's inputs and outputs")


def add_version(
    repository: Path,
    name: str,
    version: int,
    manifest: Manifest,
    files: Mapping[str, Any],
    max_batch_size: int,
) -> Path:
    """Adds a version of a model to a repository, and returns its folder.

    Each further engine is a model of its own, NAME_1 and so on, with only a plan.
    """
    models = [repository / (f"{name}_{i}" if i else name) for i in range(len(manifest.engines))]
    configs = [
        triton_config(model.name, ports_of(engine), max_batch_size)
        for model, engine in zip(models, manifest.engines, strict=True)
    ]
    if not repository.is_dir():
        check_new_folder(repository)
    for model in filter(Path.exists, models):
        check_new_folder(model / str(version))
    _check_told_apart(repository, files[kernel_files.FILE_NAME])
    with contextlib.ExitStack() as stack:
        root = repository if repository.is_dir() else stack.enter_context(atomic_folder(repository))
        versions: list[Path] = []
        for model, engine, config in zip(models, manifest.engines, configs, strict=True):
            folder = root / model.name
            if not folder.exists():
                folder = stack.enter_context(atomic_folder(folder))
            versions.append(stack.enter_context(atomic_folder(folder / str(version))))
            if model is models[0]:
                write_files(versions[0], files)
            else:
                _link_or_copy(versions[0] / engine.file, versions[-1] / PLAN)
            _write_config(folder / _CONFIG, config)
    return models[0] / str(version)
