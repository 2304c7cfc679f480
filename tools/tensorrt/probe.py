"""Runs on the user's own Python, and prints which TensorRT it has and where, as JSON."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import json
import re
from pathlib import Path


def main() -> None:
    installed = [name for name in ("tensorrt", "tensorrt_rtx") if importlib.util.find_spec(name)]
    package = installed[0] if installed else "tensorrt"
    version = importlib.import_module(package).__version__
    maps = Path("/proc/self/maps").read_text()
    libraries = set(re.findall(r" (/.*/lib(?:nvinfer|nvonnxparser|tensorrt)[^/\n]*)$", maps, re.M))
    names = " ".join(str(each.metadata["Name"]) for each in importlib.metadata.distributions())
    cuda = re.search(r"tensorrt\S*[-_](cu\d+)", names)
    answer = {
        "package": package,
        "bindings": f"{package}-{cuda.group(1) if cuda else 'cu12'}-bindings=={version}",
        # The core library has the shortest name, and the others need it first.
        "libraries": sorted(
            (path for path in libraries if "builder_resource" not in path),
            key=lambda path: len(Path(path).name),
        ),
    }
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
