"""Qwen3: Llama with an RMSNorm on each head of the queries and the keys."""

from dataclasses import dataclass
from typing import Any

from trtmc.families.decoder import Decoder
from trtmc.families.llama import Llama
from trtmc.families.qwen2 import QwenConfig


@dataclass(frozen=True)
class _Config(QwenConfig):
    head_dim: int = 128

    def has_bias(self, projection: str) -> bool:
        return self.attention_bias and ".self_attn." in projection


class Qwen3(Llama):
    config_type = _Config
    also_refused = ("use_sliding_window",)

    def _heads(self, net: Decoder, name: str, x: Any, heads: int, scale: float = 1) -> Any:
        if name.endswith(".v"):
            return super()._heads(net, name, x, heads, scale)
        size = self.shape.head_size
        x = self._linear(net, f"{name}_proj", f"{name}_proj", x, heads * size)
        x = net.reshape(f"{name}_norm.heads", x, (-1, size))
        weight = self._tensor(f"{name}_norm.weight", size) * scale
        x = net.rms_norm(f"{name}_norm", x, weight, self._config.rms_norm_eps)
        return net.reshape(name, x, (-1, heads * size))
