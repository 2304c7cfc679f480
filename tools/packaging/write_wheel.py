"""write_wheel.py OUTPUT PYPROJECT PATH=NAME...: the same bytes at any time, for any user."""

import stat
import sys
import zipfile
from pathlib import Path

import tomli
from pyproject_metadata import StandardMetadata
from wheel.wheelfile import WheelFile


def _metadata_files(pyproject: Path, file_name: str) -> dict[str, bytes]:
    metadata = StandardMetadata.from_pyproject(tomli.loads(pyproject.read_text()), pyproject.parent)
    name, version, tag = file_name.removesuffix(".whl").split("-", 2)
    if version != str(metadata.version):
        sys.exit(f"MODULE.bazel has the version {version}, and pyproject.toml {metadata.version}")
    scripts = "".join(f"{script} = {target}\n" for script, target in metadata.scripts.items())
    about = f"Wheel-Version: 1.0\nGenerator: trtmc\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files = {
        "METADATA": bytes(metadata.as_rfc822()),
        "WHEEL": about.encode(),
        "entry_points.txt": f"[console_scripts]\n{scripts}".encode(),
    }
    for path in metadata.license_files or ():
        files[f"licenses/{path}"] = (pyproject.parent / path).read_bytes()
    return {f"{name}-{version}.dist-info/{each}": data for each, data in files.items()}


def main(output: str, pyproject: str, *pairs: str) -> None:
    paths = {name: path for path, name in (pair.split("=") for pair in pairs)}
    files = {name: Path(paths[name]).read_bytes() for name in sorted(paths)}
    with WheelFile(output, "w") as archive:
        for name, data in (files | _metadata_files(Path(pyproject), Path(output).name)).items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if name.endswith(".so") else 0o644)) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main(*sys.argv[1:])
