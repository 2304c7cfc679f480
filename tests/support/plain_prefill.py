"""plain_prefill.py FOLDER: prefills tokens.npy to logits.npy, with no trtmc."""

import ctypes
import importlib.util
import sys
from pathlib import Path

import numpy as np
import tensorrt as trt
from cuda.bindings import driver


def uploaded(array):
    address = driver.cuMemAlloc(array.nbytes)[1]
    driver.cuMemcpyHtoD(address, array.ctypes.data, array.nbytes)
    return int(address)


def main(folder):
    assert importlib.util.find_spec("trtmc") is None
    ctypes.CDLL(str(folder / "lib/libtrtmc_byok_tvm_ffi.so"))
    runtime = trt.Runtime(trt.Logger())
    engine = runtime.deserialize_cuda_engine((folder / "model.plan").read_bytes())
    context, tokens = engine.create_execution_context(), np.load("tokens.npy")
    weights = uploaded(np.fromfile(folder / "weights.bin", np.uint8))
    count = len(tokens)
    inputs = {"token_ids": [tokens], "positions": [range(count)], "last_token": [count - 1]}
    logits = np.zeros(tuple(engine.get_tensor_shape("logits"))[-1], "f")
    addresses = {"logits": uploaded(logits)}
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        if "@" in name:
            addresses[name] = weights + int(name.rpartition("@")[2])
        elif name in inputs:
            context.set_input_shape(name, np.shape(inputs[name]))
            addresses[name] = uploaded(np.array(inputs[name], np.int32))
        elif name.endswith(".cache"):
            cache = uploaded(np.zeros(tuple(engine.get_tensor_shape(name)), np.float16))
            addresses |= {name: cache, name.replace(".cache", ".updated"): cache}
    for name, address in addresses.items():
        assert context.set_tensor_address(name, address)
    assert context.execute_async_v3(0)
    driver.cuMemcpyDtoH(logits.ctypes.data, addresses["logits"], logits.nbytes)
    np.save("logits.npy", logits)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
