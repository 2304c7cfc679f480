"""Qwen2 and Qwen2.5: Llama with biases on the queries, the keys and the values."""

from dataclasses import dataclass

from trtmc.families.llama import Llama, LlamaConfig


@dataclass(frozen=True)
class QwenConfig(LlamaConfig):
    """The defaults that both generations have."""

    vocab_size: int = 151936
    intermediate_size: int = 22016
    num_key_value_heads: int | None = 32
    max_position_embeddings: int = 32768
    eos_token_id: int | list[int] | None = None


class _Config(QwenConfig):
    def has_bias(self, projection: str) -> bool:
        return projection.endswith((".q_proj", ".k_proj", ".v_proj"))


class Qwen2(Llama):
    config_type = _Config
    also_refused = ("use_sliding_window",)  # without it, sliding_window means nothing
