"""reference_logits.py MODEL OUTPUT.npz: transformers' logits in fp32 and fp16. It needs torch."""

import sys
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

STEPS = 24
_STORY = "The lighthouse keeper counted the ships each evening, and wrote their names in a book. "
_LOG = "".join(f"On day {day}, {day * 7 % 13} boats came in. {_STORY}" for day in range(40))
_CODE = "".join(f"def times_{n}(value):\n    return {n} * value\n\n\n" for n in range(2, 60))
# Each text, and the number of its tokens that make the prompt.
PROMPTS = [
    ("Hello", 1),
    ("Once upon a time", 3),
    ("The capital of France is", 5),
    ("Water boils at a lower temperature on a mountain, because the air", 12),
    (_CODE, 24),
    (_STORY * 4, 54),
    (_LOG, 128),
    (_CODE, 256),
    (_LOG, 450),
    (_LOG, 700),
]


@torch.no_grad()
def _continue(
    model: Any, prompt: list[int], forced: list[int] | None = None
) -> tuple[list[int], np.ndarray]:
    """Returns each step's token and logits: greedy, or on the tokens of an earlier run."""
    tokens, rows, cache, step = [], [], None, prompt
    for i in range(STEPS):
        output = model(
            torch.tensor([step], device=model.device), past_key_values=cache, use_cache=True
        )
        rows.append(output.logits[0, -1].float().cpu().numpy())
        tokens.append(forced[i] if forced else int(rows[-1].argmax()))
        cache, step = output.past_key_values, tokens[-1:]
    return tokens, np.stack(rows)


def main(name: str, output: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
    full, half = (
        AutoModelForCausalLM.from_pretrained(name, dtype=dtype).cuda().eval()
        for dtype in (torch.float32, torch.float16)
    )
    arrays: dict[str, Any] = {"texts": [text for text, _ in PROMPTS]}
    for i, (text, length) in enumerate(PROMPTS):
        prompt = tokenizer.encode(text)[:length]
        tokens, logits = _continue(full, prompt)
        arrays |= {f"prompt_{i}": prompt, f"tokens_{i}": tokens, f"fp32_{i}": logits}
        arrays[f"fp16_{i}"] = _continue(half, prompt, tokens)[1]
    np.savez(output, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
