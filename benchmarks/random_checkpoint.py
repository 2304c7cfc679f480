"""random_checkpoint.py NAME FOLDER: a Llama of a published shape, with random weights in bf16.

Speed does not depend on their values. It needs torch and a GPU.
"""

import json
import sys
from pathlib import Path

import tokenizers
import torch
from safetensors.torch import save_file

_COMMON = {"model_type": "llama", "vocab_size": 128256, "rope_theta": 5e5, "rms_norm_eps": 1e-5}
_COMMON |= {"num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072}
_KEYS = "hidden_size", "intermediate_size", "num_hidden_layers", "tie_word_embeddings"
SHAPES = {"Llama-3.2-1B": (2048, 8192, 16, True), "Llama-3.1-8B": (4096, 14336, 32, False)}


def _random(*shape: int) -> torch.Tensor:
    values = torch.randn(shape, device="cuda")
    return (1 + values / 10 if len(shape) == 1 else values * shape[1] ** -0.5).bfloat16().cpu()


def main(name: str, path: str) -> None:
    (folder := Path(path)).mkdir(exist_ok=True)
    width, inner, layers, is_tied = SHAPES[name]
    table = 128256, width
    shards: list[dict[str, tuple[int, ...]]] = [
        {"model.embed_tokens": table, "model.norm": (width,)}
        | ({} if is_tied else {"lm_head": table})
    ]
    layer: dict[str, tuple[int, ...]] = {"mlp.down_proj": (width, inner)}
    layer |= {f"{n}_layernorm": (width,) for n in ("input", "post_attention")}
    layer |= {f"self_attn.{n}_proj": (width // 4 if n in "kv" else width, width) for n in "qkvo"}
    layer |= {f"mlp.{n}_proj": (inner, width) for n in ("gate", "up")}
    shards += [{f"model.layers.{i}.{n}": own for n, own in layer.items()} for i in range(layers)]
    torch.manual_seed(0)
    files: dict[str, str] = {}
    for i, shard in enumerate(shards):
        tensors = {f"{each}.weight": _random(*shape) for each, shape in shard.items()}
        save_file(tensors, folder / f"{i}.safetensors")
        files |= dict.fromkeys(tensors, f"{i}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    tokenizer.save(str(folder / "tokenizer.json"))
    config = _COMMON | dict(zip(_KEYS, SHAPES[name], strict=True))
    (folder / "config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    main(*sys.argv[1:])
