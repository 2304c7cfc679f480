"""torch_decoder.py FOLDER BATCH...: a checkpoint of random_checkpoint.py in plain PyTorch, in fp16.

It has fused weights, a static cache, torch.compile, and one CUDA graph for a step or a prefill. It
saves its logits, prints a line when it is ready, and once it has read a line, its times.
"""

import functools
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from benchmarks.checkpoints import NEW_TOKENS, PREFILL_LENGTHS, PROMPT_TOKENS, random_prompts
from benchmarks.timing import Spread, host_seconds, host_spreads, spreads
from benchmarks.torch_graphs import graphed

_HEADS, _KV_HEADS = 32, 8


def _norm(x: Any, weight: Any) -> Any:
    return functional.rms_norm(x, weight.shape, weight, 1e-5)


def _rotated(x: Any, cos: Any, sin: Any) -> Any:
    low, high = x.chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


@torch.compile(dynamic=False, fullgraph=True)
def _block(x: Any, branch: Any, own: list[Any], cache: list[Any], at: list[Any]) -> tuple[Any, Any]:
    """Leaves its last residual add to the next block, which fuses it with its norm."""
    first_norm, qkv, out, second_norm, gate_up, down = own
    (positions, cos, sin, mask), (batch, length, width) = at, x.shape
    x = x + branch
    heads = (_norm(x, first_norm) @ qkv.T).unflatten(2, (-1, width // _HEADS)).transpose(1, 2)
    q, k, v = heads.split([_HEADS, _KV_HEADS, _KV_HEADS], 1)
    q, k = _rotated(q, cos, sin), _rotated(k, cos, sin)
    cache[0][:, :, positions], cache[1][:, :, positions] = k, v
    if length > 1:
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        mixed = mixed.transpose(1, 2)
    else:  # the heads that share their keys are the rows of one attention
        q = q.reshape(batch, _KV_HEADS, -1, q.shape[-1])
        mixed = functional.scaled_dot_product_attention(q, cache[0], cache[1], mask)
    x = x + mixed.reshape(x.shape) @ out.T
    gate, up = (_norm(x, second_norm) @ gate_up.T).chunk(2, -1)
    return x, (functional.silu(gate) * up) @ down.T


@torch.compile(dynamic=False, fullgraph=True)
def _head(x: Any, branch: Any, norm: Any, weight: Any) -> tuple[Any, Any]:
    logits = _norm(x[:, -1] + branch[:, -1], norm) @ weight.T
    return logits, logits.argmax(-1, keepdim=True)


@torch.compile(dynamic=False, fullgraph=True)
def _embed(table: Any, turns: Any, tokens: Any, positions: Any, capacity: int) -> tuple[Any, ...]:
    hidden = torch.arange(capacity, device="cuda") > positions[-1]
    x, mask = table[tokens], torch.where(hidden, -torch.inf, 0).half().view(1, 1, 1, -1)
    return x, torch.zeros_like(x), turns[0][positions], turns[1][positions], mask


class Llama:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_text())
        stored: dict[str, Any] = {}
        for path in folder.glob("*.safetensors"):
            stored |= load_file(path, "cuda")

        def fused(prefix: str, *names: str) -> Any:
            return torch.cat([stored.pop(f"{prefix}{each}.weight") for each in names]).half()

        self._table, self._norm = fused("model.", "embed_tokens"), fused("model.", "norm")
        self._head = self._table if config["tie_word_embeddings"] else fused("", "lm_head")
        parts = [["input_layernorm"], [f"self_attn.{n}_proj" for n in "qkv"], ["self_attn.o_proj"]]
        parts += [["post_attention_layernorm"], ["mlp.gate_proj", "mlp.up_proj"], ["mlp.down_proj"]]
        layers = range(config["num_hidden_layers"])
        self._blocks = [[fused(f"model.layers.{i}.", *each) for each in parts] for i in layers]
        self._size = size = config["hidden_size"] // _HEADS
        frequencies = config["rope_theta"] ** (-np.arange(0, size, 2) / size)
        angles = np.outer(np.arange(max(PREFILL_LENGTHS)), frequencies)
        self._turns = torch.tensor(np.stack([np.cos(angles), np.sin(angles)])).half().cuda()

    def new_caches(self, batch: int, capacity: int) -> list[list[Any]]:
        shape = batch, _KV_HEADS, capacity, self._size
        return [[self._table.new_zeros(shape) for _ in "kv"] for _ in self._blocks]

    def __call__(self, tokens: Any, positions: Any, caches: list[list[Any]]) -> tuple[Any, Any]:
        x, branch, *rest = _embed(
            self._table, self._turns, tokens, positions, caches[0][0].shape[2]
        )
        for own, cache in zip(self._blocks, caches, strict=True):
            x, branch = _block(x, branch, own, cache, [positions, *rest])
        return _head(x, branch, self._norm, self._head)


def _decoder(model: Llama, batch: int) -> Any:
    """Returns a function that decodes a whole text, and gives the time of a step."""
    tokens = torch.tensor(random_prompts(batch, 1), device="cuda")
    position = torch.tensor([PROMPT_TOKENS], device="cuda")
    caches = model.new_caches(batch, PROMPT_TOKENS + NEW_TOKENS)
    replay, _ = graphed(
        lambda: (tokens.copy_(model(tokens, position, caches)[1]), position.add_(1))
    )

    def decode() -> None:
        for _ in range(NEW_TOKENS - 1):
            replay(0)
        torch.cuda.synchronize()

    def step_microseconds() -> float:
        position.fill_(PROMPT_TOKENS).item()
        return 1e6 * host_seconds(decode) / (NEW_TOKENS - 1)

    return step_microseconds


@torch.no_grad()
def main(path: str, *batches: str) -> None:
    model, prefills, logits = Llama(Path(path)), {}, {}
    for length in PREFILL_LENGTHS:
        tokens = torch.tensor(random_prompts(1, length), device="cuda")
        given = tokens, torch.arange(length, device="cuda"), model.new_caches(1, length)
        prefills[f"prefill {length}"], result = graphed(functools.partial(model, *given))
        prefills[f"prefill {length}"](0)
        logits[str(length)] = result[0].float().cpu().numpy()
    np.savez(Path(path, "logits.npz"), **logits)
    steps = {f"step {each}": _decoder(model, int(each)) for each in batches}
    print("ready", flush=True)
    if sys.stdin.readline():
        times: dict[str, Spread] = spreads(prefills, cold=False) | host_spreads(steps, 7)
        print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
