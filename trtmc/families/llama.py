"""Llama and its like: RMSNorm, rotary positions, grouped-query attention and SwiGLU."""

import dataclasses
from typing import Any

from trtmc.families.checkpoint import Checkpoint
from trtmc.families.decoder import Decoder, DecoderShape
from trtmc.families.rope import RopeConfig
from trtmc.families.weights import Weight

_DEFAULT_LENGTH = 2048  # a prompt's scores take memory by the square of the capacity
_REFUSED = (
    "quantization_config",
    "rope_interleaved",
    "pruned_heads",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "clip_qkv",
    "no_rope_layers",
)


@dataclasses.dataclass(frozen=True)
class LlamaConfig:
    """The defaults are those of transformers, which may leave them out of the file."""

    vocab_size: int = 32000
    hidden_size: int = 4096
    intermediate_size: int = 11008
    num_hidden_layers: int = 32
    num_attention_heads: int = 32
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    hidden_act: str = "silu"
    max_position_embeddings: int = 2048
    rms_norm_eps: float = 1e-6
    attention_bias: bool = False
    mlp_bias: bool = False
    tie_word_embeddings: bool = False
    eos_token_id: int | list[int] | None = 2

    def __post_init__(self) -> None:
        if self.hidden_act not in ("silu", "swish"):
            raise ValueError(f"trtmc does not implement the hidden_act {self.hidden_act}")
        for name, value in vars(self).items():
            if type(value) in (int, float) and name != "eos_token_id" and not value > 0:
                raise ValueError(f"{name} must be above 0")
        if self.num_attention_heads % (self.num_key_value_heads or 1):
            raise ValueError("num_key_value_heads must divide num_attention_heads")
        size = self.head_dim or self.hidden_size // self.num_attention_heads
        if size % 2 or not size:
            raise ValueError("head_dim must be even")

    def has_bias(self, projection: str) -> bool:
        return self.mlp_bias if ".mlp." in projection else self.attention_bias


class Llama:
    """A family that differs a little derives from it, with its own config and refusals."""

    config_type: type[LlamaConfig] = LlamaConfig
    also_refused: tuple[str, ...] = ("sliding_window",)

    def __init__(self, checkpoint: Checkpoint) -> None:
        checkpoint.refuse(*_REFUSED, *self.also_refused)
        checkpoint.refuse_other_attention()
        self._checkpoint = checkpoint
        self._config = config = checkpoint.read_config(self.config_type)
        self._rope = dataclasses.replace(
            checkpoint.read_config(RopeConfig),
            max_position_embeddings=config.max_position_embeddings,
        )
        self._prefix = "model." if checkpoint.has("model.norm.weight") else ""
        self._embedding = f"{self._prefix}embed_tokens.weight", config.tie_word_embeddings
        self.shape = DecoderShape(
            heads=config.num_attention_heads,
            head_size=config.head_dim or config.hidden_size // config.num_attention_heads,
            vocab_size=config.vocab_size,
            max_positions=config.max_position_embeddings,
            eos_token_ids=checkpoint.end_tokens(config.eos_token_id),
            is_half=checkpoint.is_half(checkpoint.stored_embedding(*self._embedding)),
            kv_heads=config.num_key_value_heads,
            usual_length=_DEFAULT_LENGTH,
        )

    def _tensor(self, name: str, *shape: int) -> Weight:
        return self._checkpoint.weight(self._prefix + name, *shape)

    def _norm(self, net: Decoder, name: str, x: Any) -> Any:
        weight = self._tensor(f"{name}.weight", self._config.hidden_size)
        return net.rms_norm(name, x, weight, self._config.rms_norm_eps)

    def _linear(
        self, net: Decoder, name: str, stored: str, x: Any, outputs: int, scale: float = 1
    ) -> Any:
        biased = self._config.has_bias(stored)
        weight = self._tensor(f"{stored}.weight", outputs, x.shape[-1]).T * scale
        bias = self._tensor(f"{stored}.bias", outputs) * scale if biased else None
        return net.linear(name, x, weight, bias)

    def _heads(self, net: Decoder, name: str, x: Any, heads: int, scale: float = 1) -> Any:
        """Adds the queries, the keys or the values."""
        return self._linear(net, name, f"{name}_proj", x, heads * self.shape.head_size, scale)

    def _attention(self, net: Decoder, name: str, x: Any) -> Any:
        shape = self.shape
        q = self._heads(net, f"{name}.q", x, shape.heads, shape.head_size**-0.5)
        k, v = (self._heads(net, f"{name}.{n}", x, shape.kv_heads or shape.heads) for n in "kv")
        q, k = (
            net.rotary(f"{t.name}.rotated", t, self._rope.frequencies(shape.head_size))
            for t in (q, k)
        )
        context, last = net.attention(name, q, k, v), f"{name}.o_proj"
        return self._linear(net, last, last, context, self._config.hidden_size)

    def _mlp(self, net: Decoder, name: str, x: Any) -> Any:
        names = f"{name}.gate_proj", f"{name}.up_proj"
        gate, up = (self._linear(net, n, n, x, self._config.intermediate_size) for n in names)
        x, last = net.swiglu(f"{name}.act", gate, up), f"{name}.down_proj"
        return self._linear(net, last, last, x, self._config.hidden_size)

    def logits(self, net: Decoder) -> Any:
        config = self._config
        table, head = self._checkpoint.embedding_and_head(
            *self._embedding, config.vocab_size, config.hidden_size
        )
        x = net.gather("embed_tokens", net.constant("embed_tokens.weight", table), net.token_ids)
        for name in (f"layers.{i}" for i in range(config.num_hidden_layers)):
            normal = self._norm(net, f"{name}.input_layernorm", x)
            branch = self._attention(net, f"{name}.self_attn", normal)
            x = net.add(f"{name}.self_attn.residual", x, branch)
            normal = self._norm(net, f"{name}.post_attention_layernorm", x)
            x = net.add(f"{name}.mlp.residual", x, self._mlp(net, f"{name}.mlp", normal))
        return net.head("lm_head", self._norm(net, "norm", net.last_tokens(x)), head)
