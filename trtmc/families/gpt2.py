"""GPT-2. docs/models.md lists its layers' names."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc.families.checkpoint import Checkpoint
from trtmc.families.decoder import Decoder, DecoderShape

# transformers takes these for GPT-2's own keys, and lets them win.
_ALIASES = {
    "hidden_size": "n_embd",
    "max_position_embeddings": "n_positions",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
}
_TANH_GELUS = ("gelu_new", "gelu_fast", "gelu_pytorch_tanh")


@dataclass(frozen=True)
class _Config:
    """The defaults are those of transformers, which leaves them out of the file."""

    vocab_size: int = 50257
    n_positions: int = 1024
    n_embd: int = 768
    n_layer: int = 12
    n_head: int = 12
    n_inner: int | None = None
    activation_function: str = "gelu_new"
    layer_norm_epsilon: float = 1e-5
    scale_attn_weights: bool = True
    scale_attn_by_inverse_layer_idx: bool = False
    tie_word_embeddings: bool = True
    eos_token_id: int | list[int] | None = 50256

    def __post_init__(self) -> None:
        if self.activation_function not in (*_TANH_GELUS, "gelu", "relu"):
            raise ValueError(
                f"trtmc does not implement activation_function {self.activation_function}"
            )
        for name in (
            "vocab_size",
            "n_positions",
            "n_embd",
            "n_layer",
            "n_head",
            "layer_norm_epsilon",
        ):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above 0")
        if self.n_embd % self.n_head:
            raise ValueError("n_head must divide n_embd")


class Gpt2:
    def __init__(self, checkpoint: Checkpoint) -> None:
        checkpoint.refuse("add_cross_attention", "pruned_heads", "quantization_config")
        self._checkpoint = checkpoint
        checkpoint.refuse_other_attention()
        checkpoint.config |= {
            own: checkpoint.config[n] for n, own in _ALIASES.items() if n in checkpoint.config
        }
        self._config = config = checkpoint.read_config(_Config)
        self._prefix = "transformer." if checkpoint.has("transformer.wpe.weight") else ""
        self._embedding = f"{self._prefix}wte.weight", config.tie_word_embeddings
        self.shape = DecoderShape(
            heads=config.n_head,
            head_size=config.n_embd // config.n_head,
            vocab_size=config.vocab_size,
            max_positions=config.n_positions,
            eos_token_ids=checkpoint.end_tokens(config.eos_token_id),
            is_half=checkpoint.is_half(checkpoint.stored_embedding(*self._embedding)),
        )

    def _weight(self, name: str, *shape: int) -> np.ndarray:
        return self._checkpoint.tensor(f"{self._prefix}{name}.weight", *shape)

    def _affine(self, name: str, *shape: int) -> tuple[np.ndarray, np.ndarray]:
        bias = self._checkpoint.tensor(f"{self._prefix}{name}.bias", shape[-1])
        return self._weight(name, *shape), bias

    def _norm(self, net: Decoder, name: str, x: Any) -> Any:
        weight, bias = self._affine(name, self._config.n_embd)
        return net.layer_norm(name, x, weight, bias, self._config.layer_norm_epsilon)

    def _attention(self, net: Decoder, layer: str, x: Any, index: int) -> Any:
        config, width, name = self._config, self._config.n_embd, f"{layer}.attn"
        x = self._norm(net, f"{layer}.ln_1", x)
        scale = self.shape.head_size**-0.5 if config.scale_attn_weights else 1
        scale /= index + 1 if config.scale_attn_by_inverse_layer_idx else 1
        packed = self._affine(f"{name}.c_attn", width, 3 * width)
        weights, biases = (np.split(each, 3, -1) for each in packed)
        q = net.linear(f"{name}.q", x, weights[0] * scale, biases[0] * scale)
        k = net.linear(f"{name}.k", x, weights[1], biases[1])
        v = net.linear(f"{name}.v", x, weights[2], biases[2])
        context = net.attention(name, q, k, v)
        return net.linear(f"{name}.c_proj", context, *self._affine(f"{name}.c_proj", width, width))

    def _mlp(self, net: Decoder, layer: str, x: Any) -> Any:
        config, name = self._config, f"{layer}.mlp"
        width, inner = config.n_embd, config.n_inner or 4 * config.n_embd
        x = self._norm(net, f"{layer}.ln_2", x)
        x = net.linear(f"{name}.c_fc", x, *self._affine(f"{name}.c_fc", width, inner))
        if config.activation_function == "relu":
            x = net.activate(f"{name}.act", "RELU", x)
        else:
            x = net.gelu(f"{name}.act", x, config.activation_function in _TANH_GELUS)
        return net.linear(f"{name}.c_proj", x, *self._affine(f"{name}.c_proj", inner, width))

    def logits(self, net: Decoder) -> Any:
        config = self._config
        table, head = self._checkpoint.embedding_and_head(
            *self._embedding, config.vocab_size, config.n_embd
        )
        places = self._weight("wpe", config.n_positions, config.n_embd)[: net.capacity]
        tokens = net.gather("wte", net.constant("wte.weight", table), net.token_ids)
        positions = net.gather("wpe", net.constant("wpe.weight", places), net.positions)
        x = net.add("embedding", tokens, positions)
        for i in range(config.n_layer):
            x = net.add(f"h.{i}.attn.residual", x, self._attention(net, f"h.{i}", x, i))
            x = net.add(f"h.{i}.mlp.residual", x, self._mlp(net, f"h.{i}", x))
        return net.head("lm_head", self._norm(net, "ln_f", net.last_tokens(x)), head)
