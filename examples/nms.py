"""A detector's last step: a kernel keeps some boxes, and TensorRT's own layers gather them.

./bazelw run //examples:nms
"""

from pathlib import Path

import numpy as np
from absl import app

import trtmc
from trtmc.runtime import Engine, why_no_gpu

LIBRARY = Path(__file__).with_name("nms_kernel.so")
THRESHOLD, MAX_BOXES = 0.5, 8192


def build() -> memoryview:
    nms, builder = trtmc.load_kernel(LIBRARY), trtmc.EngineBuilder(optimization_level=0)
    boxes = builder.add_input("boxes", "fp32", [-1, 4])
    scores = builder.add_input("scores", "fp32", [-1])
    keep, _count = nms.add_to(builder.network, boxes, scores, threshold=THRESHOLD)
    builder.add_output("kept_boxes", builder.network.add_gather(boxes, keep, 0).get_output(0))
    builder.add_output("kept_scores", builder.network.add_gather(scores, keep, 0).get_output(0))
    builder.add_output("keep", keep)
    sizes = (0, 1024, MAX_BOXES)
    builder.add_profile({"boxes": [(n, 4) for n in sizes], "scores": [(n,) for n in sizes]})
    return builder.build()


def detections(count: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(count)
    corners, extents = rng.uniform(0, 600, (count, 2)), rng.uniform(20, 200, (count, 2))
    boxes = np.concatenate([corners, corners + extents], axis=1)
    return {"boxes": boxes.astype(np.float32), "scores": rng.random(count, np.float32)}


def in_numpy(boxes: np.ndarray, scores: np.ndarray, threshold: float = THRESHOLD) -> np.ndarray:
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    keep, left = [], np.argsort(-scores, kind="stable")
    while left.size:
        best, left = left[0], left[1:]
        low = np.maximum(boxes[best, :2], boxes[left, :2])
        shared = (np.minimum(boxes[best, 2:], boxes[left, 2:]) - low).clip(0).prod(axis=1)
        left = left[~(shared / (areas[best] + areas[left] - shared) > threshold)]
        keep.append(best)
    return np.array(keep, np.int32)


def main(_: list[str]) -> int:
    plan = build()
    if cause := why_no_gpu():
        print(f"The engine is built. Executing it needs a GPU, and {cause}.")
        return 0
    engine = Engine(plan)
    for count in (0, 1, 5000):
        inputs = detections(count)
        found, keep = engine.run(inputs), in_numpy(inputs["boxes"], inputs["scores"])
        expected = {"keep": keep} | {f"kept_{name}": each[keep] for name, each in inputs.items()}
        if not all(np.array_equal(found[name], each) for name, each in expected.items()):
            print(f"Of {count} boxes, it keeps other ones than NumPy")
            return 1
        print(f"Of {count} boxes, it keeps the same {len(keep)} as NumPy")
    return 0


if __name__ == "__main__":
    app.run(main)
