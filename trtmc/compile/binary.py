"""A ready cubin, fatbin or PTX as a plain kernel."""

import os
import re
from pathlib import Path
from typing import Any

from trtmc._base.files import existing_file
from trtmc._base.overwrites import operation
from trtmc._library.device_code import check_device_code, find_symbol
from trtmc._library.module import Module
from trtmc._signature.search import Search
from trtmc.compile.launch_plan import Launch, Planner, Sizes, kernel_for, variants_of
from trtmc.compile.manifest import check_function_name
from trtmc.compile.parameters import Record
from trtmc.compile.plain_modules import CompiledLaunch, plain_module
from trtmc.errors import CompileError


def read_binary(code: Any) -> tuple[str, Any]:
    """Returns a name for device code, and its bytes as the driver takes them.

    That is aligned, and for PTX with a final NUL.
    """
    name = "the code"
    if isinstance(code, str | os.PathLike):
        name, code = os.fspath(code), existing_file(code, "device code").read_bytes()
    try:
        view = memoryview(code).cast("B")
    except TypeError:
        raise TypeError(f"the code must be a path or contiguous bytes, not {type(code)}") from None
    if check_device_code(view, name) and view[-1] != 0:
        return name, bytes(view) + b"\0"
    if not isinstance(code, bytes):
        import numpy as np

        if np.frombuffer(view, np.uint8).ctypes.data % 8:
            return name, bytes(view)
    return name, view


@operation()
def from_binary(
    code: Any,
    *,
    signature: str,
    grid: Sizes,
    block: Sizes,
    cluster: Sizes | None = None,
    shared_memory: int | str = 0,
    dependent_launch: bool = False,
    kernel: str | None = None,
    function: str = "run",
    search: Search | None = None,
) -> Module:
    """Makes a plain kernel of a ready cubin, fatbin or PTX, with no compiler or linker.

    Args:
        code: A path, or any buffer. A buffer is not copied, so it must not change.
        signature: The kernel's. Its `call(...)` lists the function's parameters.
        grid: The launch's blocks: one to three expressions of the signature's dimensions and `int`
            scalars, such as `"ceil_div(N, 256), M"`.
        block: A block's threads, in the same form.
        cluster: A cluster's blocks, in the same form.
        shared_memory: The dynamic shared memory in bytes, as a number or an expression.
        dependent_launch: Lets it start before the kernel before it ends. It must then run
            `griddepcontrol.wait` itself.
        kernel: The `__global__` function's name or symbol. By default, the only one.
        function: The library's name for it.
        search: The configs to tune among.

    Returns:
        A module, for `trtmc.load_kernel` or `export_library`.

    Raises:
        SignatureError: If a signature or a search is malformed.
        CompileError: If the code is damaged, or does not have exactly one such kernel.
    """
    check_function_name(function)
    planner, launch = (
        Planner(signature),
        Launch(grid, block, cluster, shared_memory, dependent_launch),
    )
    name, data = read_binary(code)
    search, compiled = variants_of(search, planner.signature)

    def variants(final: Planner, suffix: str) -> list[Record]:
        parts = compiled[suffix]
        found = [
            launch.variant(final, types, parts)
            | {
                "code": data,
                "kernel": find_symbol(data, kernel and kernel_for(kernel, types, parts), name),
            }
            for types in final.type_combinations()
        ]
        if len({each["kernel"] for each in found}) < len(found):
            raise CompileError("each type needs a kernel of its own; name them like scale_{T}")
        return found

    stem = (
        Path(name).stem
        if isinstance(code, str | os.PathLike)
        else re.sub(r"\W", "_", kernel or "kernel")[:64]
    )
    launches = [CompiledLaunch(planner.signature.call, search, variants)]
    return plain_module(signature, launches, function, stem, use_cache=True)
