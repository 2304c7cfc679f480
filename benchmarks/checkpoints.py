"""The models of the benchmarks."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.report import Settings
from trtmc.families import Checkpoint

PROMPT_TOKENS = NEW_TOKENS = 128
PREFILL_LENGTHS = 128, 2048
_FILES = ("model.safetensors", "tokenizer.json", "tokenizer_config.json")


def random_prompts(batch: int, length: int) -> list[list[int]]:
    """Returns the same at each call."""
    return [each.tolist() for each in np.random.default_rng(0).integers(0, 9999, (batch, length))]


def first_layers(settings: Settings, model: str) -> tuple[Path, int]:
    """Returns a folder with the checkpoint, cut to the layers that are timed, and their number."""
    checkpoint = Checkpoint(getattr(settings, model))
    folder, config = Path(tempfile.mkdtemp(dir=settings.folder)), dict(checkpoint.config)
    key = "n_layer" if "n_layer" in config else "num_hidden_layers"
    config[key] = min(config[key], settings.layers or config[key])
    (folder / "config.json").write_text(json.dumps(config))
    for name in _FILES:
        if path := checkpoint.file(name):
            (folder / name).symlink_to(path.absolute())
    return folder, config[key]
