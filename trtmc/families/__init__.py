"""Hugging Face architectures, as networks of TensorRT's own layers."""

from collections.abc import Callable

from trtmc.errors import CheckpointError
from trtmc.families.checkpoint import Checkpoint
from trtmc.families.decoder import Decoder, DecoderShape, Family
from trtmc.families.gpt2 import Gpt2
from trtmc.families.llama import Llama
from trtmc.families.mistral import Mistral
from trtmc.families.qwen2 import Qwen2
from trtmc.families.qwen3 import Qwen3

__all__ = ["Checkpoint", "Decoder", "DecoderShape", "register_family"]

_ENTRY_POINTS = "trtmc.families"
# By the checkpoint's model_type.
FAMILIES: dict[str, Callable[[Checkpoint], Family]] = {"gpt2": Gpt2, "llama": Llama}
# These give way to a user's own family of the same name, which may be older than they are.
_REPLACEABLE: dict[str, Callable[[Checkpoint], Family]] = {
    "mistral": Mistral,
    "qwen2": Qwen2,
    "qwen3": Qwen3,
}


def register_family(model_type: str, family: Callable[[Checkpoint], Family]) -> None:
    """Lets `trtmc.build` take the checkpoints of another architecture.

    Args:
        model_type: The value of that key in their `config.json`.
        family: A class or a function. Given a `Checkpoint`, it returns an object with `shape`, a
            `DecoderShape`, and `logits(decoder)`, which adds the model's layers to a `Decoder`.

    Raises:
        ValueError: If it is GPT-2's or Llama's `model_type`, or has been registered already.
    """
    if not isinstance(model_type, str) or not callable(family):
        raise TypeError("register_family takes a model_type, and a class or a function")
    if model_type == "onnx" or FAMILIES.setdefault(model_type, family) is not family:
        raise ValueError(f"there is a family {model_type!r} already; use another model_type")


def family_of(checkpoint: Checkpoint, wanted: str | None) -> tuple[str, Family]:
    found = checkpoint.config.get("model_type", wanted)
    if isinstance(found, str) and found not in FAMILIES:
        from importlib.metadata import entry_points

        for each in entry_points(group=_ENTRY_POINTS, name=found):
            register_family(found, each.load())
    known = _REPLACEABLE | FAMILIES
    if not isinstance(found, str) or found not in known:
        raise CheckpointError(
            f"{checkpoint} has the model_type {found!r}, but trtmc builds "
            f"{', '.join(sorted(known))}; export another model to ONNX, and build that"
        )
    if wanted not in (None, found):
        raise CheckpointError(f"{checkpoint} is of the family {found}, not {wanted}; name none")
    return found, known[found](checkpoint)
