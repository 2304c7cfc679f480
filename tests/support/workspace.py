"""Copies of the checkout, and a Bazel of their own."""

import json
import subprocess

from tests.support.files import ROOT
from tools.check_reproducible import copy_checkout, users_environment

CHECKOUT = (ROOT / "MODULE.bazel").resolve().parent


def run(*command, cwd=None, status=0, env=None):
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=users_environment(env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=3000,
        check=False,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


class Workspace:
    """A context manager, which stops its server."""

    def __init__(self, folder, inside="."):
        self.checkout = copy_checkout(CHECKOUT, folder / "checkout")
        self.path = self.checkout / inside
        self._bazel = [self.checkout / "bazelw", f"--output_user_root={folder}/outputs"]

    def bazel(self, *arguments, status=0):
        return run(*self._bazel, "--max_idle_secs=300", *arguments, cwd=self.path, status=status)

    def spawns(self, *arguments):
        """Builds, and returns each action that did not lie ready in the output base."""
        log = self.checkout.parent / "spawns.json"
        self.bazel("build", f"--execution_log_json_file={log}", *arguments)
        return json.loads("[" + log.read_text().replace("}{", "},{") + "]")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.bazel("clean", "--expunge")
