"""Downloads pinned wheels and conda packages into the user's cache, and unpacks them.

It runs on the host's python3 (3.8 or newer), before anything else exists. A pin holds no address:
pip's and conda's configuration say where packages come from, so a mirror needs no change here.

    download.py FOLDER PINS_JSON
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import importlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    Pin = dict[str, str]

LOCK = Path(__file__).with_name("lock.json")
CHANNEL = "conda-forge"
PYTHON_VERSION = "3.10"
_ATTEMPTS = 3


class DownloadError(Exception):
    """A pinned package cannot be had."""


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trtmc"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def locked_group(name: str) -> list[Pin]:
    pins: list[Pin] = json.loads(LOCK.read_text())[name]
    return pins


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder on the cache's file system, so that a rename out of it is atomic."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=cache_folder()) as folder:
        yield Path(folder)


def installed_group(name: str) -> Path:
    """Unpacks a group of the lock file into the cache, once, and returns its folder."""
    pins = locked_group(name)
    digest = hashlib.sha256(json.dumps(pins, sort_keys=True).encode()).hexdigest()[:16]
    folder = cache_folder() / f"{name}-{digest}"
    if not folder.exists():
        with open(f"{folder}.lock", "w") as lock, scratch_folder() as scratch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                print(f"Installing the pinned {name} into {folder}", file=sys.stderr)
                unpack(pins, scratch / name)
                (scratch / name).rename(folder)
    return folder


def rattler() -> Any:
    """The conda client library, itself a pinned wheel."""
    folder = str(installed_group("rattler"))
    if folder not in sys.path:
        sys.path.insert(0, folder)
    return importlib.import_module("rattler")


def channel_url() -> str:
    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    for condarc in (os.environ.get("CONDARC"), Path.home() / ".condarc", "/etc/conda/.condarc"):
        if not alias and condarc and os.path.isfile(condarc):
            found = re.search(
                r"^channel_alias:\s*['\"]?([^\s'\"]+)", Path(condarc).read_text(), re.M
            )
            alias = found.group(1) if found else None
    url = f"{alias.rstrip('/')}/{CHANNEL}" if alias else str(rattler().Channel(CHANNEL).base_url)
    return url.rstrip("/")


def pip_command() -> list[str]:
    """The host's pip, or else the copy that Python keeps for its virtual environments."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    for folder in (
        Path(os.__file__).parent / "ensurepip/_bundled",
        Path("/usr/share/python-wheels"),
    ):
        for wheel in sorted(folder.glob("pip-*.whl")):
            return [sys.executable, str(wheel / "pip")]
    raise DownloadError(f"{sys.executable} has neither pip nor ensurepip; install python3-pip")


def pip_download(requirement: str, platforms: list[str], folder: Path, python: str) -> Path:
    """Downloads one wheel for that version of Python into `folder`, and returns it."""
    listing = folder / "requirement.txt"
    listing.write_text(requirement)
    command = [*pip_command(), "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    command += ["--no-cache-dir", f"--python-version={python}", "--implementation=cp"]
    command += [f"--platform={platform}" for platform in platforms]
    result = subprocess.run(
        [*command, "--dest", str(folder), "--requirement", str(listing)],
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        raise DownloadError(f"pip could not download {requirement}:\n{result.stderr}")
    return next(folder.glob("*.whl"))


def _download_url(url: str, target: Path) -> None:
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            request = urllib.request.Request(url, headers={"User-Agent": "trtmc"})
            with urllib.request.urlopen(request, timeout=180) as reply, target.open("wb") as file:
                shutil.copyfileobj(reply, file)
            return
        except OSError as error:
            refused = isinstance(error, urllib.error.HTTPError) and error.code < 500
            if refused or attempt == _ATTEMPTS:
                raise DownloadError(f"could not download {url}: {error}") from None
            time.sleep(attempt)


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _cached_file(pin: Pin, channel: str) -> Path:
    path = cache_folder() / "downloads" / pin["sha256"] / pin["file"]
    if path.exists() and _sha256(path) == pin["sha256"]:
        return path
    with scratch_folder() as scratch:
        if "subdir" in pin:
            file = scratch / pin["file"]
            _download_url(f"{channel}/{pin['subdir']}/{pin['file']}", file)
        else:
            platforms = pin["file"][: -len(".whl")].rsplit("-", 1)[1].split(".")
            requirement = f"{pin['name']}=={pin['version']} --hash=sha256:{pin['sha256']}"
            tagged = re.search(r"-cp3(\d\d)-", pin["file"])
            python = f"3.{tagged.group(1)}" if tagged else PYTHON_VERSION
            file = pip_download(requirement, platforms, scratch, python)
        found = _sha256(file)
        if found != pin["sha256"]:
            raise DownloadError(
                f"{pin['file']} has SHA-256 {found}, but its pin is {pin['sha256']}"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        file.replace(path)
    return path


def unpack_wheel(wheel: Path, folder: Path) -> None:
    """Lays a wheel out as site-packages would hold it, with its programs under bin/."""
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            name = re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", member.filename)
            member.filename = re.sub(r"^[^/]+\.data/scripts/", "bin/", name)
            if member.filename and not member.is_dir():
                executable = (
                    member.external_attr >> 16
                ) & 0o111 or "/bin/" in f"/{member.filename}"
                os.chmod(archive.extract(member, folder), 0o755 if executable else 0o644)


def unpack(pins: list[Pin], folder: Path) -> None:
    """Unpacks the packages into one folder. No path is written into them, so it can move."""
    channel = channel_url() if any("subdir" in pin for pin in pins) else ""
    with ThreadPoolExecutor(4) as pool:
        files = list(pool.map(lambda pin: _cached_file(pin, channel), pins))
    for file in files:
        if file.suffix == ".whl":
            unpack_wheel(file, folder)
        else:
            importlib.import_module(f"{rattler().__name__}.package_streaming").extract(file, folder)
            shutil.rmtree(folder / "info")


if __name__ == "__main__":
    try:
        unpack(json.loads(sys.argv[2]), Path(sys.argv[1]).resolve())
    except DownloadError as failure:
        sys.exit(str(failure))
