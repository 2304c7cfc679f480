"""Programs that know nothing of trtmc, each in a process of its own."""

import os
import subprocess
import sys

from trtmc._tensorrt.adapter import load_tensorrt

# Without the checkout's folders on its path, a process cannot import trtmc.
_FOREIGN = [
    folder
    for folder in map(os.path.abspath, sys.path)
    if not any(os.path.exists(f"{folder}/{name}") for name in ("trtmc", "trtmc_kernels"))
]


def stock_python(*arguments, cwd, status=0, env=None):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TRTMC_")}
    environment |= {"PYTHONPATH": os.pathsep.join(_FOREIGN)} | (env or {})
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
        check=False,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def polygraphy(*arguments, cwd, status=0):
    program = "import sys; from polygraphy.tools._main import main; sys.exit(main())"
    is_rtx = load_tensorrt().backend == "trt_rtx"
    env = {"POLYGRAPHY_USE_TENSORRT_RTX": str(int(is_rtx))}
    return stock_python("-c", program, *arguments, cwd=cwd, status=status, env=env)
