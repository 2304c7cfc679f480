"""registering.py PACKAGE STEP...: a fresh process gives a real TensorRT the plugin.

`open` is a plain dlopen, with RTLD_LOCAL, and `load` is the registry's loadLibrary. With `_copy`,
each takes a further copy of the plugin, and with `_plan` a library as a plan carries it. The
package is imported at `import`, or else first.
"""

import ctypes
import importlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from tests.support.files import PLUGIN
from trtmc._base.packaged import tvm_ffi_folder
from trtmc._tensorrt.plugin_in_plan import library_for_plan

WAYS = ["open", "open load", "load", "load open", "open import", "open import load"]
WAYS += ["open open_copy load_copy load_copy", "load load_copy open_copy", "open open_copy import"]
WAYS += ["load_plan load_plan open load_copy", "load load_plan"]


def main(package, *steps):
    def registry():
        return importlib.import_module(package).get_plugin_registry()

    def count():
        old = not hasattr(registry(), "all_creators")
        creators = registry().plugin_creator_list if old else registry().all_creators
        return sum(
            (each.name, each.plugin_namespace) == ("TvmFfiKernel", "") for each in creators or ()
        )

    is_imported = "import" not in steps
    assert not is_imported or count() == 0
    ctypes.CDLL(str(tvm_ffi_folder() / "lib/libtvm_ffi.so"))
    with tempfile.TemporaryDirectory() as folder:
        for number, step in enumerate(steps):
            how, _, what = step.partition("_")
            path = Path(folder, f"{number}.so") if what else PLUGIN
            if what == "copy":
                shutil.copy(PLUGIN, path)
            elif what == "plan":
                path.write_bytes(library_for_plan(str(number), []))
            if how == "open":
                ctypes.CDLL(str(path), os.RTLD_LOCAL)
            elif how == "load":
                assert registry().load_library(str(path))
            is_imported |= how == "import"
            assert not is_imported or count() == 1


if __name__ == "__main__":
    main(*sys.argv[1:])
