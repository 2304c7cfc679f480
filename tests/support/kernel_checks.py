"""Runs a shipped kernel in every config, on poisoned outputs, beside its reference."""

import numpy as np

from tests.support.engines import need_gpu
from trtmc._base.dtypes import parse_dtype
from trtmc._check.memory import check_memory
from trtmc._check.values import relative_errors
from trtmc._signature.call import TensorType
from trtmc.byok.kernel import call_of, named_arguments
from trtmc.runtime import DeviceArray

# In units of the expected value's size plus the typical one's: the output's rounding, and for a
# GEMM also that of its normalized input or its weights.
TOLERANCES = {"float16": 2**-9, "bfloat16": 2**-6}


def random_arrays(rng, dtype):
    need_gpu()
    own = parse_dtype(dtype).numpy
    return lambda *shape, by=1, about=0: (about + by * rng.normal(size=shape)).astype(own)


def check(kernel, arguments, expected, dtype, tolerance=None):
    arrays = {name: a for name, a in arguments.items() if isinstance(a, np.ndarray)}
    types = {name: TensorType(parse_dtype(a.dtype), a.shape) for name, a in arrays.items()}
    usage = call_of(kernel, named_arguments(kernel, (), arguments | types)).usage
    for config, _ in usage.allowed:
        call = call_of(kernel, named_arguments(kernel, (), arguments | types | config))
        if config in (usage.allowed[0][0], usage.allowed[-1][0]):
            check_memory(kernel.name, call, [arrays[each.name] for each in call.inputs])
        out = [DeviceArray.empty(t.type.shape, t.dtype) for t in call.outputs if t.updates is None]
        for each in out:
            each.fill(0xFF)
        found = kernel(**arguments, **config, out=out)
        pairs = (found, expected) if isinstance(found, tuple) else ([found], [expected])
        for own, wanted in zip(*pairs, strict=True):
            assert relative_errors(own, wanted).max() <= (tolerance or TOLERANCES[dtype]), config
