"""Hugging Face architectures, as networks of TensorRT's own layers."""

from collections.abc import Callable

from trtmc.errors import CheckpointError
from trtmc.families.checkpoint import Checkpoint
from trtmc.families.decoder import Family
from trtmc.families.gpt2 import Gpt2

# By the checkpoint's model_type.
FAMILIES: dict[str, Callable[[Checkpoint], Family]] = {"gpt2": Gpt2}


def family_name(checkpoint: Checkpoint, wanted: str | None) -> str:
    found = checkpoint.config.get("model_type", wanted)
    if not isinstance(found, str) or found not in FAMILIES:
        raise CheckpointError(
            f"{checkpoint} has the model_type {found!r}, but trtmc builds {', '.join(FAMILIES)}; "
            "export another model to ONNX, and build that"
        )
    if wanted not in (None, found):
        raise CheckpointError(f"{checkpoint} is of the family {found}, not {wanted}; name none")
    return found
