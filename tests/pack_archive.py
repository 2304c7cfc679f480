"""pack_archive.py OUTPUT LOCK PATH=NAME..."""

import io
import json
import sys
import tarfile
from pathlib import Path

GROUPS = ("tvm_ffi", "runtime", "checkpoints", "onnx", "absl", "pytest", "plot", "chat")
GROUPS += (
    "cuda",
    "nvrtc",
    "cutlass",
    "cutedsl",
    "triton",
    "ninja",
    "cmake",
    "triton_client",
    "onnxruntime",
    "onnxscript",
    "polygraphy",
)


def main(output, lock, *pairs):
    pins = json.loads(Path(lock).read_text())
    wanted = {f"{each['name']}=={each['version']}\n" for group in GROUPS for each in pins[group]}
    files = {"requirements.txt": "".join(sorted(wanted)).encode()}
    extra = (f"{each['name']}=={each['version']}\n" for each in pins["nvrtc_12"])
    files["requirements-cuda12.txt"] = "".join(extra).encode()
    files |= {name: Path(path).read_bytes() for path, name in (pair.split("=") for pair in pairs)}
    with tarfile.open(output, "w") as archive:
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(f"trtmc-gpu-tests/{name}")
            entry.size, entry.mode = len(data), 0o755 if data.startswith(b"\x7fELF") else 0o644
            archive.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
