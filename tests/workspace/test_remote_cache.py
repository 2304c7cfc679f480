"""A real HTTP cache serves a second checkout, and a build outlives it."""

import contextlib
import os
import shutil
import socket
import subprocess
import time

import pytest

from tests.support.workspace import CHECKOUT, Workspace

TARGETS = ["//examples:identity_copy_kernel", "//examples/six_ways:axpy_nvrtc", "//plugin"]
TARGETS += ["--cuda_architectures=90"]


@contextlib.contextmanager
def nginx(folder):
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("This needs nginx")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = (CHECKOUT / "tests/workspace/nginx.conf").read_text().replace("PORT", str(port))
    (folder / "nginx.conf").write_text(config)
    server = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    try:
        while not (folder / "nginx.pid").exists():  # it is written once the port is open
            assert server.poll() is None
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


def test_a_second_checkout_compiles_and_links_nothing(tmp_path):
    with Workspace(tmp_path / "first") as first, Workspace(tmp_path / "second") as second:
        with nginx(tmp_path) as address:
            flags = ["--config=remote-cache", f"--remote_cache={address}", *TARGETS]
            made, fetched = first.spawns(*flags), second.spawns(*flags)
        kinds = {"CppCompile", "CppLink", "CudaCubin", "PlainKernel"}
        assert kinds <= {each["mnemonic"] for each in fetched} and len(fetched) == len(made)
        assert not any(each["cacheHit"] for each in made)
        assert all(each["runner"] == "remote cache hit" for each in fetched)

        source = second.path / "examples/identity_copy_kernel.cu"
        source.write_text(source.read_text().replace("= input[i]", "= -input[i]"))
        alone = second.spawns(*flags)
        assert "CudaCubin" in {each["mnemonic"] for each in alone}
        assert not any(each["cacheHit"] for each in alone)
