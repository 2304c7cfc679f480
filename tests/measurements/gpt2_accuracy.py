"""gpt2_accuracy BUNDLE REFERENCE.npz: a bundle's logits against those of gpt2_reference.py."""

import numpy as np
from absl import app

import trtmc
from tests.support.files import RESIDUAL_ADD
from trtmc.runtime import TextGenerator


def main(argv):
    trtmc.load_kernel(RESIDUAL_ADD, name="my_family.residual_add")
    generator, reference = TextGenerator(argv[1]), np.load(argv[2])
    good = True
    for i, text in enumerate(reference["prompts"]):
        prompt, tokens, full = (reference[f"{name}_{i}"] for name in ("prompt", "tokens", "fp32"))
        assert generator.encode(str(text)) == prompt.tolist()
        found = np.stack(
            [generator.prefill(prompt.tolist()), *map(generator.step, tokens[:-1].tolist())]
        )
        error, theirs = np.abs(found - full).max(), np.abs(reference[f"fp16_{i}"] - full).max()
        centred = np.abs(found - full - (found - full).mean(1, keepdims=True)).max()
        second, first = np.sort(full)[:, -2:].T
        clear, same = first - second > 2 * theirs, found.argmax(1) == tokens
        good &= error <= 2 * theirs and same[clear].all()
        print(
            f"{len(prompt):4} tokens: error {error:.3f} ({centred:.3f} less the shift that a "
            f"step's logits share), transformers' fp16 {theirs:.3f}, ratio {error / theirs:.2f}; "
            f"greedy agrees at {same[clear].sum()} of {clear.sum()} clear steps, and {same.sum()} "
            f"of all {len(same)}"
        )
    return 0 if good else 1


if __name__ == "__main__":
    app.run(main)
