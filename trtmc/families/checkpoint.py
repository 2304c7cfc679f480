"""A Hugging Face checkpoint, in a folder or on the Hub. Nothing in it is run or unpickled."""

import functools
import json
import math
import os
import re
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from trtmc._base.extras import require
from trtmc._base.files import PathLike
from trtmc._base.log import list_names, warn
from trtmc._base.overwrites import note_input
from trtmc._base.records import from_record
from trtmc.errors import CheckpointError
from trtmc.families.weights import Weight

_Config = TypeVar("_Config")
_EXTRA = "huggingface"
_HEAD = "lm_head.weight"
# Older checkpoints store these, which are no weights, and transformers ignores them too.
_BUFFER = re.compile(r"(\.attn\.(masked_)?bias|rotary_emb\.inv_freq|position_ids)$")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class Checkpoint:
    """A Hugging Face checkpoint. Nothing in it is run or unpickled.

    Args:
        model: Its folder, or its name on the Hub.

    Attributes:
        config: Its `config.json`.

    Raises:
        FileNotFoundError: If `model` is neither a folder nor a name.
        CheckpointError: If its config is missing or damaged.
    """

    def __init__(self, model: PathLike) -> None:
        self._model = os.fspath(model)
        self._is_local = os.path.isdir(model)
        if not self._is_local and (os.path.exists(model) or not _HUB_NAME.fullmatch(self._model)):
            raise FileNotFoundError(
                f"{model} is no checkpoint; name a folder, a model on the Hugging Face Hub, or an "
                ".onnx file"
            )
        self._read: set[str] = set()
        self.config = self.json("config.json")

    def __str__(self) -> str:
        return self._model

    def file(self, name: str) -> Path | None:
        if path := self._find(name):
            note_input(path, "checkpoint's file")
        return path

    def _find(self, name: str) -> Path | None:
        if self._is_local:
            path = Path(self._model, name)
            return path if path.is_file() else None
        hub = require("huggingface_hub", _EXTRA)
        try:
            return Path(hub.hf_hub_download(self._model, name))
        except Exception as error:  # what the Hub's client raises depends on its HTTP library
            absent = isinstance(error, hub.errors.EntryNotFoundError)
            if absent and name != "config.json":
                return None
            raise CheckpointError(
                f"{self} is no folder, and the Hugging Face Hub does not give its {name} "
                f"({str(error).strip().splitlines()[0]}); check the name, or download it first"
            ) from None

    def _required(self, name: str) -> Path:
        if (path := self.file(name)) is None:
            raise CheckpointError(f"{self} has no {name}; name a whole Hugging Face checkpoint")
        return path

    def _damaged(self, name: str, cause: object) -> CheckpointError:
        return CheckpointError(f"{name} of {self} is damaged ({cause}); download it again")

    def json(self, name: str) -> dict[str, Any]:
        try:
            found = json.loads(self._required(name).read_bytes())
        except (ValueError, RecursionError) as error:
            raise self._damaged(name, error) from None
        if not isinstance(found, dict):
            raise self._damaged(name, "it holds no object")
        return found

    def read_config(self, kind: type[_Config]) -> _Config:
        """Reads the config into a dataclass, and checks each value against its annotation.

        Args:
            kind: The dataclass. Its defaults fill absent keys, and other keys are ignored.

        Returns:
            An instance of it.

        Raises:
            CheckpointError: If a value has another type, or the dataclass raises ValueError.
        """
        try:
            return from_record(kind, self.config)
        except ValueError as error:
            raise self._unsupported(error) from None

    def refuse(self, *options: str) -> None:
        """Refuses, by name, the options of a config that a family does not implement.

        Args:
            *options: Keys of the config.

        Raises:
            CheckpointError: If the config sets one of them.
        """
        for name in filter(self.config.get, options):
            raise self._unsupported(f"trtmc does not implement {name}")

    def end_tokens(self, configured: int | list[int] | None) -> list[int]:
        """Lists the tokens that end a text.

        Args:
            configured: The config's `eos_token_id`.

        Returns:
            Those, and the ones that a chat model lists only in `generation_config.json`.
        """
        name = "generation_config.json"
        given = configured, self.json(name).get("eos_token_id") if self.file(name) else None
        listed = (token for each in given for token in (each if isinstance(each, list) else [each]))
        return list(dict.fromkeys(each for each in listed if type(each) is int))

    def _weight_files(self) -> list[str]:
        index = "model.safetensors.index.json"
        if self.file("adapter_config.json"):
            warn(f"{self} has an adapter, which trtmc leaves out; merge it into the weights first")
        single = self.config.get("transformers_weights") or "model.safetensors"
        if not isinstance(single, str) or single != os.path.basename(single):
            raise self._damaged(
                "config.json", "its transformers_weights must name a file beside it"
            )
        if single.endswith(".index.json"):
            index = single
        elif single != "model.safetensors" or self.file(single):
            return [single]
        if not self.file(index):
            raise CheckpointError(
                f"{self} has no model.safetensors, and trtmc reads no pickle; save it with "
                "transformers' save_pretrained"
            )
        shards = self.json(index).get("weight_map")
        names = list(shards.values()) if isinstance(shards, dict) else [None]
        if not all(isinstance(name, str) and name == os.path.basename(name) for name in names):
            raise self._damaged(index, "its weight_map must name files beside it")
        return sorted(set(map(str, names)))

    @functools.cached_property
    def _tensors(self) -> dict[str, Any]:
        """The open file that holds each."""
        safetensors = require("safetensors", _EXTRA)
        require("ml_dtypes", _EXTRA)  # it teaches NumPy bfloat16
        tensors: dict[str, Any] = {}
        for name in self._weight_files():
            try:
                file = safetensors.safe_open(self._required(name), "np")
            except safetensors.SafetensorError as error:
                raise self._damaged(name, error) from None
            tensors |= dict.fromkeys(file.keys(), file)
        return tensors

    def has(self, name: str) -> bool:
        """Tells whether the checkpoint has a tensor.

        Args:
            name: The tensor's name.

        Returns:
            True if one of its files holds it.
        """
        return name in self._tensors

    def is_half(self, name: str) -> bool:
        """Tells whether a tensor is stored in 16 bits.

        Args:
            name: The tensor's name.

        Returns:
            True for fp16 and bf16.

        Raises:
            CheckpointError: If there is no such tensor.
        """
        return self._type_of(name) in ("F16", "BF16")

    def _type_of(self, name: str) -> str:
        if not self.has(name):
            raise CheckpointError(f"{self} has no tensor {name}; its weights do not fit its config")
        return self._tensors[name].get_slice(name).get_dtype()

    def tensor(self, name: str, *shape: int) -> np.ndarray:
        """Reads a tensor.

        Args:
            name: The tensor's name.
            *shape: The sizes that the config calls for.

        Returns:
            Its values, in fp32.

        Raises:
            CheckpointError: If it is missing, is quantized, or has another shape.
        """
        return np.asarray(self.weight(name, *shape), np.float32)

    def weight(self, name: str, *shape: int) -> Weight:
        """As `tensor`, but the values are read only when they are needed."""
        if (kind := self._type_of(name)) not in ("F16", "BF16", "F32", "F64"):
            raise CheckpointError(f"{name} of {self} is {kind}; use weights that are not quantized")
        self._read.add(name)
        if (found := self._shape_of(name)) != shape:
            raise CheckpointError(
                f"{name} of {self} has the shape {found}, but its config calls for {shape}"
            )
        return Weight(name, shape, functools.partial(self._tensors[name].get_tensor, name))

    def _shape_of(self, name: str) -> tuple[int, ...]:
        return tuple(self._tensors[name].get_slice(name).get_shape())

    def count_values(self) -> int:
        return sum(math.prod(self._shape_of(name)) for name in self._tensors)

    def embedding_and_head(self, name: str, is_tied: bool, *shape: int) -> tuple[Weight, Weight]:
        """Reads the token embedding, which has that name, and the weight of the head.

        As in transformers, tied weights may be stored as either. If both are stored, both count.
        """
        table = self.weight(self.stored_embedding(name, is_tied), *shape)
        if is_tied and not (self.has(name) and self.has(_HEAD)):
            return table, table
        return table, self.weight(_HEAD, *shape)

    def stored_embedding(self, name: str, is_tied: bool) -> str:
        """Returns the name of the tensor that holds the token embedding."""
        return _HEAD if is_tied and not self.has(name) and self.has(_HEAD) else name

    def refuse_other_attention(self) -> None:
        """Refuses the options by which transformers changes any decoder's attention or layers."""
        self.refuse("per_layer_config")
        if not self.config.get("is_causal", True):
            raise self._unsupported("is_causal is off, and trtmc's attention is causal")
        kinds = self.config.get("layer_types") or []
        if not isinstance(kinds, list) or any(each != "full_attention" for each in kinds):
            raise self._unsupported("trtmc implements no layer_types but full_attention")

    def _unsupported(self, cause: object) -> CheckpointError:
        return CheckpointError(f"config.json of {self} is not supported: {cause}")

    def warn_of_unread_tensors(self) -> None:
        """Names the tensors that the family has not read, as they may be another architecture's."""
        unread = [
            name for name in self._tensors if name not in self._read and not _BUFFER.search(name)
        ]
        if unread:
            warn(
                f"{self} has tensors that its family does not read, so the engine lacks them: "
                f"{list_names(sorted(unread))}. Check its model_type and its config"
            )

    def tokenizer_files(self) -> dict[str, bytes]:
        """Returns the tokenizer's files for a bundle.

        A byte-level BPE given as vocab.json and merges.txt is converted.
        """
        tokenizers = require("tokenizers", _EXTRA)
        path = self.file("tokenizer.json")
        parts = [] if path else [self.file("vocab.json"), self.file("merges.txt")]
        if not all(parts):
            raise CheckpointError(f"{self} has no tokenizer.json; save its tokenizer beside it")
        try:
            if path:
                tokenizer = tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig"))
            else:
                tokenizer = tokenizers.ByteLevelBPETokenizer(*map(str, parts))
                ends = [each for each in ["<|endoftext|>"] if each in tokenizer.get_vocab()]
                tokenizer.add_special_tokens(ends)
        except Exception as error:  # the library raises nothing more specific
            raise self._damaged("the tokenizer", error) from None
        files = {"tokenizer.json": tokenizer.to_str().encode()}
        for name in ("tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"):
            if optional := self.file(name):
                files[name] = optional.read_bytes()
        return files
