"""Compiles a kernel's source to a library, with no GPU."""

from trtmc._library.module import Module, load_module
from trtmc.compile.binary import from_binary
from trtmc.compile.cuda import from_cuda
from trtmc.compile.cutedsl import from_cutedsl
from trtmc.compile.libraries import export_library
from trtmc.compile.sequences import from_launches
from trtmc.compile.triton import from_triton

__all__ = [
    "Module",
    "export_library",
    "from_binary",
    "from_cuda",
    "from_cutedsl",
    "from_launches",
    "from_triton",
    "load_module",
]
