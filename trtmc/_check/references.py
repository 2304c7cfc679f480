"""A user's NumPy or torch function that says what a kernel should compute."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from trtmc._base.dtypes import parse_dtype
from trtmc._base.files import existing_file

Reference = Callable[..., Any]


def _import_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"trtmc_reference_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    spec.loader.exec_module(module)
    return module


def load_reference(text: str) -> Reference:
    """Imports `file.py:function` or `package.module:function`."""
    source, _, name = text.rpartition(":")
    if not source or not name.isidentifier():
        raise ValueError(f"the reference is {text!r}; write it as file.py:function")
    path = existing_file(source, "reference") if source.endswith(".py") else None
    try:
        module = _import_file(path) if path else importlib.import_module(source)
    except Exception as error:  # the user's code can raise anything
        raise ValueError(f"{source} cannot be imported: {error!r}") from error
    if not callable(function := getattr(module, name, None)):
        raise ValueError(f"{source} has no function {name!r}")
    return function


def _package_of(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(name).partition(".")[0]


def _takes_torch(reference: Reference) -> bool:
    """Whether it is from torch, or its module imports torch and the function names no NumPy."""
    function = inspect.unwrap(getattr(reference, "func", reference))
    if not inspect.isfunction(function):
        return any(_package_of(each) == "torch" for each in (function, *type(function).__mro__))
    used = inspect.getclosurevars(function)
    named = set(map(_package_of, (*used.globals.values(), *used.nonlocals.values())))
    imported = set(map(_package_of, function.__globals__.values()))
    return "torch" in named or ("torch" in imported and "numpy" not in named)


def _to_torch(array: np.ndarray) -> Any:
    torch = sys.modules["torch"]
    raw = torch.from_numpy(array.reshape(-1).view(np.uint8).copy())
    tensor = raw.view(getattr(torch, array.dtype.name)).reshape(array.shape)
    return tensor.cuda() if torch.cuda.is_available() else tensor


def _to_numpy(value: Any) -> np.ndarray:
    if not hasattr(value, "detach"):
        return np.asarray(value)
    tensor = value.detach().cpu()
    return np.asarray((tensor.double() if tensor.is_floating_point() else tensor).numpy())


def _fitted(reference: Reference, named: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Passes arguments by name if the function has the signature's names, and else in order."""
    try:
        parameters = list(inspect.signature(reference).parameters.values())
    except (TypeError, ValueError):  # it is built in
        return list(named.values()), {}
    if any(each.kind == each.VAR_KEYWORD for each in parameters):
        return [], dict(named)
    own = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    needed = [each.name for each in parameters if each.default is each.empty]
    if needed and set(needed) <= named.keys() & own.keys():
        return [], {name: value for name, value in named.items() if name in own}
    return list(named.values()), {}


def run_reference(reference: Reference, named: Mapping[str, Any]) -> list[np.ndarray]:
    """Calls it on copies of a kernel's inputs, and on its scalars."""
    convert = _to_torch if _takes_torch(reference) else np.copy
    given = {n: convert(v) if isinstance(v, np.ndarray) else v for n, v in named.items()}
    arguments, keywords = _fitted(reference, given)
    try:
        results = reference(*arguments, **keywords)
    except Exception as error:  # the user's code can raise anything
        types = (
            f"{n}: {parse_dtype(v.dtype)}{list(v.shape)}"
            for n, v in named.items()
            if isinstance(v, np.ndarray)
        )
        raise ValueError(f"the reference fails on {', '.join(types)}: {error!r}") from error
    return list(map(_to_numpy, results if isinstance(results, tuple | list) else [results]))
