"""A small GPT-2 checkpoint with random weights, and the model in NumPy."""

import json
import math

import numpy as np
import tokenizers
from safetensors.numpy import save_file


def write_tokenizer(folder):
    """A token for each byte, and an end token."""
    alphabet = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "<|endoftext|>"]
    tokenizer = tokenizers.ByteLevelBPETokenizer({each: i for i, each in enumerate(alphabet)}, [])
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


def write_checkpoint(folder, dtype=np.float32, prefix="", **options):
    config = {"model_type": "gpt2", "vocab_size": 257, "n_positions": 48, "n_embd": 32}
    config |= {"n_layer": 2, "n_head": 4, "eos_token_id": 256} | options
    rng, width = np.random.default_rng(3), config["n_embd"]
    inner = config.get("n_inner") or 4 * width
    shapes = {"wte": (257, width), "wpe": (config["n_positions"], width), "ln_f": (width,)}
    for i in range(config["n_layer"]):
        shapes |= {f"h.{i}.ln_1": (width,), f"h.{i}.ln_2": (width,)}
        shapes |= {f"h.{i}.attn.c_attn": (width, 3 * width), f"h.{i}.attn.c_proj": (width, width)}
        shapes |= {f"h.{i}.mlp.c_fc": (width, inner), f"h.{i}.mlp.c_proj": (inner, width)}
    weights = {}
    for name, shape in shapes.items():
        spread = shape[0] ** -0.5 if ".c_" in name else 0.3
        weights[f"{name}.weight"] = rng.normal(len(shape) == 1, spread, shape).astype(dtype)
        if not name.startswith("w"):
            weights[f"{name}.bias"] = rng.normal(0, 0.1, shape[-1]).astype(dtype)
    stored = {prefix + name: each for name, each in weights.items()}
    if not config.get("tie_word_embeddings", True):
        stored["lm_head.weight"] = weights["lm_head.weight"] = -weights["wte.weight"][::-1]
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(stored, folder / "model.safetensors")
    write_tokenizer(folder)
    return config, {name: each.astype(np.float64) for name, each in weights.items()}


def logits(config, weights, tokens):
    """A row for each token."""

    def linear(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name, x):
        normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return normal * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    activations = {
        "gelu_new": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
        "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5)),
    }
    count = len(tokens)
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][:count]
    for i in range(config["n_layer"]):
        packed = linear(f"h.{i}.attn.c_attn", norm(f"h.{i}.ln_1", x))
        q, k, v = packed.reshape(count, 3, config["n_head"], -1).transpose(1, 2, 0, 3)
        scores = q @ k.swapaxes(1, 2) / q.shape[-1] ** 0.5
        scores /= i + 1 if config.get("scale_attn_by_inverse_layer_idx") else 1
        chances = np.tril(np.exp(scores - scores.max()))
        mixed = chances / chances.sum(-1, keepdims=True) @ v
        x = x + linear(f"h.{i}.attn.c_proj", mixed.swapaxes(0, 1).reshape(count, -1))
        inner = linear(f"h.{i}.mlp.c_fc", norm(f"h.{i}.ln_2", x))
        x = x + linear(
            f"h.{i}.mlp.c_proj", activations[config.get("activation_function", "gelu_new")](inner)
        )
    return norm("ln_f", x) @ weights.get("lm_head.weight", weights["wte.weight"]).T
