"""The library that lets a plan carry the plugin and its kernels. plugin/in_plan has its code."""

import functools
import hashlib
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trtmc._base.files import atomic_write
from trtmc._base.packaged import packaged, tvm_ffi_folder
from trtmc._library.elf_image import ElfImage
from trtmc._library.kernel_library import warn_of_other_needs
from trtmc._library.module import portable_library, private_folder
from trtmc._plugin.library import LIBRARY_NAME, load_plugin
from trtmc._tensorrt.kernel_layer import BUILT_IN_KERNELS
from trtmc._tensorrt.network_index import NetworkIndex
from trtmc._tensorrt.plan_contents import EMBEDDED_PLUGIN_MARK
from trtmc._tensorrt.tracked_network import TrackedNetwork
from trtmc.errors import KernelError

_folder = functools.cache(private_folder)


def library_for_plan(engine_id: str, kernel_names: Iterable[str]) -> bytearray:
    runtime = tvm_ffi_folder() / "lib/libtvm_ffi.so", packaged(f"lib/{LIBRARY_NAME}")
    items = [EMBEDDED_PLUGIN_MARK, *(each.read_bytes() for each in runtime)]
    digests = set()
    for name in kernel_names:
        if (bound := load_plugin().bound.get(name)) is None:
            raise KernelError(
                f"the kernel {name} cannot be embedded, as it is not loaded; call load_byok_kernel"
            )
        warn_of_other_needs(name, path := portable_library(bound[0]), "the plan")
        digest = hashlib.sha256(data := path.read_bytes()).hexdigest()
        items += [f"{each}\0".encode() for each in (engine_id, name, bound[1], digest)]
        items.append(b"" if digest in digests else data)
        digests.add(digest)
    image = ElfImage(packaged("lib/libtrtmc_in_plan.so"))
    sized = (struct.pack("<Q", len(each)) + each for each in (*items, b""))
    image.replace_last_segment({".trtmc_data": b"".join(sized)})
    return image.bytes


def embed_plugin_in_plan(tracked: TrackedNetwork, config: Any) -> None:
    """Has the builder serialize the plugin, with the network's kernels."""
    notes = tracked.notes
    live = {node.index for node in NetworkIndex(tracked.network).live_nodes()}
    names = {name for index, name in notes.kernel_layers.items() if index in live}
    others = [each for each in config.plugins_to_serialize if Path(each).parent != _folder()]
    if names:
        data = library_for_plan(notes.engine_id, sorted(names.difference(BUILT_IN_KERNELS)))
        path = _folder() / f"libtrtmc_{hashlib.sha256(data).hexdigest()[:32]}.so"
        if not path.exists():
            with atomic_write(path, 0o700) as file:
                file.write(data)
        config.plugins_to_serialize = [*others, str(path)]
