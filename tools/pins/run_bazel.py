"""Installs the pinned Bazel if it is missing, and hands the process over to it."""

from __future__ import annotations

import os
import platform
import sys
import time
from pathlib import Path

import download

_YEAR = 365 * 24 * 3600


def _date_in_future(install_base: Path) -> None:
    """Bazel takes a file of its installation for tampered unless it is dated 9 years ahead."""
    now = time.time()
    marker = install_base / "install_base_key"
    if marker.stat().st_mtime < now + 9.5 * _YEAR:
        for path in [*sorted(set(install_base.rglob("*")) - {marker}), marker]:
            os.utime(path, (now, now + 10 * _YEAR))


def main() -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit(f"bazelw: the pins are for x86-64 Linux, not {platform.machine()} {sys.platform}")
    try:
        prefix = download.installed_group("bazel")
        (install_base,) = (prefix / "share/bazel/install").glob("*/")
        _date_in_future(install_base)
    except (download.DownloadError, OSError) as error:
        sys.exit(f"bazelw: {error}")
    bazel = str(prefix / "bin/bazel-real")
    startup = [] if sys.argv[1:] == ["--version"] else [f"--install_base={install_base}"]
    os.environ["JAVA_HOME"] = str(prefix / "lib/jvm")
    os.execv(bazel, [bazel, *startup, *sys.argv[1:]])


if __name__ == "__main__":
    main()
