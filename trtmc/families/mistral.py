"""Mistral: Llama whose attention may have a sliding window."""

import dataclasses

from trtmc.families.checkpoint import Checkpoint
from trtmc.families.llama import Llama, LlamaConfig


@dataclasses.dataclass(frozen=True)
class _Config(LlamaConfig):
    intermediate_size: int = 14336
    num_key_value_heads: int | None = 8
    max_position_embeddings: int = 131072
    sliding_window: int | None = 4096

    def has_bias(self, projection: str) -> bool:
        return False


class Mistral(Llama):
    config_type = _Config
    also_refused = ()

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        window = checkpoint.read_config(_Config).sliding_window
        self.shape = dataclasses.replace(self.shape, sliding_window=window)
