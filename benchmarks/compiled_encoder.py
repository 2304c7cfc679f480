"""compiled_encoder.py NAME BATCH MODEL.npz: an encoder in fp16 with torch.compile, in a CUDA graph.

It prints a line when it is ready, and once it has read a line, its times. It needs torch.
"""

import json
import sys

import numpy as np
import torch

from benchmarks.export_models import model_and_inputs
from benchmarks.timing import spreads
from benchmarks.torch_graphs import graphed


@torch.no_grad()
def main(name: str, batch: str, arrays: str) -> None:
    model, inputs = model_and_inputs(name, int(batch))
    given = [x.cuda().half() if x.is_floating_point() else x.cuda() for x in inputs.values()]
    compiled = torch.compile(model.cuda().half(), dynamic=False)
    replay, result = graphed(lambda: compiled(*given))
    replay(0)
    expected = np.load(arrays)["y"]
    assert np.linalg.norm(result.cpu().numpy() - expected) < 0.01 * np.linalg.norm(expected)
    print("ready", flush=True)
    if sys.stdin.readline():
        print(json.dumps(spreads({"torch.compile": replay}, rounds=101, cold=False)))


if __name__ == "__main__":
    main(*sys.argv[1:])
