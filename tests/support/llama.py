"""A small Llama checkpoint with random weights, and the model in NumPy."""

import json

import numpy as np
from safetensors.numpy import save_file

from tests.support.gpt2 import write_tokenizer

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


def write_checkpoint(folder, dtype=np.float32, **options):
    config = {"model_type": "llama", "vocab_size": 257, "max_position_embeddings": 48}
    config |= {"hidden_size": 48, "intermediate_size": 72, "num_hidden_layers": 2, "head_dim": 16}
    config |= {"num_attention_heads": 6, "num_key_value_heads": 2, "eos_token_id": 256}
    config |= {"rms_norm_eps": 1e-5, "rope_theta": 500.0, "tie_word_embeddings": True} | options
    rng, width, inner = np.random.default_rng(4), config["hidden_size"], config["intermediate_size"]
    own, shared = (
        config[f"num_{n}_heads"] * config["head_dim"] for n in ("attention", "key_value")
    )
    shapes = {"embed_tokens": (257, width), "norm": (width,)}
    for i in range(config["num_hidden_layers"]):
        layer = {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
        layer |= {f"self_attn.{n}_proj": (shared, width) for n in "kv"}
        layer |= {"self_attn.q_proj": (own, width), "self_attn.o_proj": (width, own)}
        layer |= {f"mlp.{n}_proj": (inner, width) for n in ("gate", "up")}
        layer["mlp.down_proj"] = width, inner
        shapes |= {f"layers.{i}.{name}": shape for name, shape in layer.items()}
    weights = {}
    for name, shape in shapes.items():
        spread = shape[-1] ** -0.5 if "proj" in name else 0.3
        weights[f"model.{name}.weight"] = rng.normal(len(shape) == 1, spread, shape).astype(dtype)
        if config.get("attention_bias" if "self_attn" in name else "mlp_bias") and "proj" in name:
            weights[f"model.{name}.bias"] = rng.normal(0, 0.1, shape[0]).astype(dtype)
    if not config["tie_word_embeddings"]:
        weights["lm_head.weight"] = rng.normal(0, 0.3, (257, width)).astype(dtype)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    settings = {"chat_template": TEMPLATE, "bos_token": {"content": "^"}}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    save_file(weights, folder / "model.safetensors")
    write_tokenizer(folder)
    return config, {n.removeprefix("model."): w.astype(np.float64) for n, w in weights.items()}


def _frequency(config, i):
    plain, scaling = (
        config["rope_theta"] ** (-2 * i / config["head_dim"]),
        config.get("rope_scaling"),
    )
    if not scaling:
        return plain
    context, wave = scaling["original_max_position_embeddings"], 2 * np.pi / plain
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    if wave < context / high:
        return plain
    smooth = max(0, (context / wave - low) / (high - low))
    return (1 - smooth) * plain / scaling["factor"] + smooth * plain


def logits(config, weights, tokens):
    """A row for each token."""
    count, size = len(tokens), config["head_dim"]
    angles = np.outer(range(count), [_frequency(config, i) for i in range(size // 2)] * 2)

    def linear(name, x):
        return x @ weights[f"{name}_proj.weight"].T + weights.get(f"{name}_proj.bias", 0)

    def norm(name, x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[f"{name}.weight"]

    def heads(x):
        x = x.reshape(count, -1, size).swapaxes(0, 1)
        return x.repeat(config["num_attention_heads"] // len(x), 0)

    def turned(x):
        halves = -x[..., size // 2 :], x[..., : size // 2]
        return x * np.cos(angles) + np.concatenate(halves, -1) * np.sin(angles)

    x = weights["embed_tokens.weight"][tokens]
    for name in (f"layers.{i}" for i in range(config["num_hidden_layers"])):
        normal = norm(f"{name}.input_layernorm", x)
        q, k, v = (heads(linear(f"{name}.self_attn.{n}", normal)) for n in "qkv")
        scores = turned(q) @ turned(k).swapaxes(1, 2) / size**0.5
        chances = np.tril(np.exp(scores - scores.max()))
        mixed = chances / chances.sum(-1, keepdims=True) @ v
        x = x + linear(f"{name}.self_attn.o", mixed.swapaxes(0, 1).reshape(count, -1))
        normal = norm(f"{name}.post_attention_layernorm", x)
        gate, up = linear(f"{name}.mlp.gate", normal), linear(f"{name}.mlp.up", normal)
        x = x + linear(f"{name}.mlp.down", gate / (1 + np.exp(-gate)) * up)
    return norm("norm", x) @ weights.get("lm_head.weight", weights["embed_tokens.weight"]).T
