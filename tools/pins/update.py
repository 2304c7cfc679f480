"""Resolves groups of requested.json, and writes the result to lock.json.

    ./bazelw run //tools/pins:update -- [GROUP...]

A group is a set of `conda` packages or of `wheels`. `alone` leaves out their dependencies, and `on`
names groups whose packages are taken as already there. pip reads a dependency's markers for the
Python that runs it, so this runs on the pinned one. `machine` and `python` ask for the wheels of
another processor or Python, and `like` for the versions that other groups have.
"""

from __future__ import annotations

import asyncio
import json
import re
import subprocess
from typing import Any
from urllib.parse import unquote

from absl import app, logging

from tools.pins import download

_GLIBC = "2.28"


def _resolve_conda(specs: list[str]) -> list[download.Pin]:
    rattler = download.rattler()
    glibc = rattler.GenericVirtualPackage(
        rattler.PackageName("__glibc"), rattler.Version(_GLIBC), "0"
    )
    unix = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), "0")
        for name, version in (("__unix", "0"), ("__linux", "4.18"))
    ]
    solving = rattler.solve(
        [download.channel_url()],
        specs,
        platforms=["linux-64", "noarch"],
        virtual_packages=[glibc, *unix],
    )
    return [
        {
            "name": record.name.normalized,
            "version": str(record.version),
            "subdir": record.subdir,
            "file": record.file_name,
            "sha256": record.sha256.hex(),
        }
        for record in asyncio.run(solving)
    ]


def _resolve_wheels(requirements: list[str], alone: bool, flags: list[str]) -> list[download.Pin]:
    command = [*download.pip_command(), "install", "--quiet", "--dry-run", "--ignore-installed"]
    command += ["--only-binary=:all:", "--report=-", *(["--no-deps"] if alone else [])]
    report = json.loads(subprocess.check_output([*command, *flags, *requirements]))
    return [
        {
            "name": re.sub(r"[-_.]+", "-", item["metadata"]["name"]).lower(),
            "version": item["metadata"]["version"],
            "file": unquote(item["download_info"]["url"].rsplit("/", 1)[1]),
            "sha256": item["download_info"]["archive_info"]["hashes"]["sha256"],
        }
        for item in report["install"]
    ]


def _target_flags(request: dict[str, Any]) -> list[str]:
    """Returns pip's flags for wheels that are not for the Python that runs it."""
    flags = [f"--python-version={request['python']}"] if "python" in request else []
    if machine := request.get("machine"):
        flags += [f"--platform=manylinux_2_{minor}_{machine}" for minor in range(28, 16, -1)]
        flags.append(f"--platform=manylinux2014_{machine}")
    return [*flags, "--target=unused"] if flags else []


def _resolve(request: dict[str, Any], lock: dict[str, list[download.Pin]]) -> list[download.Pin]:
    alone = request.get("alone", False)
    if "conda" in request:
        names = {spec.split("=")[0] for spec in request["conda"]}
        return [
            pin for pin in _resolve_conda(request["conda"]) if not alone or pin["name"] in names
        ]
    if "like" in request:
        same = {
            f"{pin['name']}=={pin['version']}" for name in request["like"] for pin in lock[name]
        }
        return _resolve_wheels(sorted(same), True, _target_flags(request))
    present = {pin["name"]: pin["version"] for name in request.get("on", []) for pin in lock[name]}
    held = [f"{name}=={version}" for name, version in present.items()]
    pins = _resolve_wheels(request["wheels"] + held, alone, _target_flags(request))
    return [pin for pin in pins if pin["name"] not in present]


def main(argv: list[str]) -> None:
    path = download.LOCK.resolve()
    requested = json.loads(path.with_name("requested.json").read_text())
    lock = json.loads(path.read_text())
    for name in argv[1:] or requested:
        if name not in requested:
            raise app.UsageError(f"no group {name!r}; there are: {', '.join(requested)}")
        logging.info("Resolving %s", name)
        lock[name] = sorted(_resolve(requested[name], lock), key=lambda pin: pin["name"])
    # One package a line, so that an update reads well in a diff.
    groups = [
        f'  "{name}": [\n' + ",\n".join(f"    {json.dumps(pin)}" for pin in lock[name]) + "\n  ]"
        for name in requested
        if name in lock
    ]
    partial = path.with_suffix(".partial")
    partial.write_text("{\n" + ",\n".join(groups) + "\n}\n")
    partial.replace(path)


if __name__ == "__main__":
    app.run(main)
