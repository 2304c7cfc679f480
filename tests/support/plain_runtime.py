"""plain_runtime.py PACKAGE PLAN...: runs plans from x.npy to PLAN.npy, with TensorRT alone."""

import importlib
import importlib.util
import sys
from pathlib import Path

import numpy as np
from cuda.bindings import driver


def main(package, *plans):
    assert importlib.util.find_spec("trtmc") is None
    trt = importlib.import_module(package)
    runtime = trt.Runtime(trt.Logger())
    runtime.engine_host_code_allowed = True
    x = np.load("x.npy")
    for plan in plans:
        engine = runtime.deserialize_cuda_engine(Path(plan).read_bytes())
        context, y = engine.create_execution_context(), np.empty_like(x)
        addresses = {name: driver.cuMemAlloc(x.nbytes)[1] for name in "xy"}
        driver.cuMemcpyHtoD(addresses["x"], x.ctypes.data, x.nbytes)
        context.set_input_shape("x", x.shape)
        for name, address in addresses.items():
            context.set_tensor_address(name, int(address))
        assert context.execute_async_v3(0)
        driver.cuMemcpyDtoH(y.ctypes.data, addresses["y"], y.nbytes)
        np.save(plan, y)
    assert "libtrtmc" not in Path("/proc/self/maps").read_text()


if __name__ == "__main__":
    main(*sys.argv[1:])
