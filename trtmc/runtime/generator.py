"""Text generation from a bundle. The cache stays on the GPU."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmc import device
from trtmc.bundle import Bundle
from trtmc.device import DeviceArray
from trtmc.errors import BundleError
from trtmc.execution import Context, LoadedEngine
from trtmc.extras import require
from trtmc.files import PathLike
from trtmc.runtime.requirements import check_bundle
from trtmc.runtime.sampling import Sampling
from trtmc.signature.scalars import is_integer
from trtmc.tensorrt_adapter import load_tensorrt

DEFAULT_NEW_TOKENS = 32
# No token is longer. A prompt that cannot fit is refused without being tokenized.
_MAX_TOKEN_CHARACTERS = 1024


@dataclass(frozen=True)
class Generation:
    text: str  # what follows the prompt
    token_ids: list[int]
    setup_ms: float  # loading the bundle
    prefill_ms: float  # up to the first token
    decode_ms: float  # all the other tokens


class _Decoder:
    """One sequence in the two engines. docs/models.md has their inputs and outputs."""

    def __init__(self, bundle: Bundle, caches: dict[str, str]) -> None:
        check_bundle(bundle)
        tensorrt = load_tensorrt(bundle.manifest.backend)
        self._engines = [LoadedEngine(tensorrt, bundle.engine(i)) for i in range(2)]
        first = self._engines[0]
        self.gpu = first.gpu
        self._stream = device.Stream()
        self._caches = {
            (source, target): DeviceArray.empty(
                (1, *first.inputs[source].shape[1:]), first.inputs[source].dtype
            )
            for source, target in caches.items()
        }
        self._logits = DeviceArray.empty((1, first.outputs["logits"].shape[-1]), "float32")
        self._prefill, self._decode = (Context(each, 0) for each in self._engines)
        self._step_inputs = self._bind(self._decode, 1)

    def _bind(self, context: Context, count: int) -> dict[str, DeviceArray]:
        inputs = {
            name: DeviceArray.empty((1, count), "int32") for name in ("token_ids", "positions")
        }
        if context is self._prefill:
            inputs["last_token"] = DeviceArray.from_numpy(np.array([count - 1], np.int32))
        sources = {source: cache for (source, _), cache in self._caches.items()}
        targets = {target: cache for (_, target), cache in self._caches.items()}
        for name, array in (inputs | sources | targets | {"logits": self._logits}).items():
            context.bind(name, array)
        return inputs

    def run(self, tokens: Sequence[int], start: int) -> np.ndarray:
        context, inputs = self._decode, self._step_inputs
        if start == 0:
            context, inputs = self._prefill, self._bind(self._prefill, len(tokens))
            for cache in self._caches.values():
                cache.fill(0)  # a masked value still counts if it is a NaN
        inputs["token_ids"].upload(np.array(tokens, np.int32))
        inputs["positions"].upload(np.arange(start, start + len(tokens), dtype=np.int32))
        context.execute(self._stream.handle)
        return self._logits.numpy()[0]


class TextGenerator:
    """It holds one sequence at a time. Load the kernels that the bundle calls first."""

    def __init__(self, bundle: PathLike) -> None:
        start = time.perf_counter()
        self._bundle = Bundle(bundle)
        if self._bundle.manifest.decoder is None:
            raise BundleError(f"{bundle} does not generate text; give it inputs instead")
        self._facts = self._bundle.manifest.decoder
        self._tokenizer = _read_tokenizer(self._bundle)
        self._decoder: _Decoder | None = None  # loaded once a prompt has been found good
        self._length = 0
        self._setup_seconds = time.perf_counter() - start

    def encode(self, prompt: str) -> list[int]:
        if not isinstance(prompt, str):
            raise TypeError(f"the prompt must be a string, not {type(prompt).__name__}")
        if len(prompt) > _MAX_TOKEN_CHARACTERS * self._facts.max_sequence_length:
            raise self._too_long(f"{len(prompt)} characters")
        try:
            prompt.encode()
        except UnicodeError:
            raise ValueError("the prompt is not valid Unicode; give it in UTF-8") from None
        return list(self._tokenizer.encode(prompt).ids) if prompt else []

    def prefill(self, token_ids: Sequence[int]) -> np.ndarray:
        """Starts a sequence. Returns the logits of the token that follows it."""
        return self._advance(list(token_ids), 0)

    def step(self, token_id: int) -> np.ndarray:
        """Adds a token to the sequence. Returns the logits of the next."""
        return self._advance([token_id], self._length)

    def generate(
        self,
        prompt: str,
        *,
        max_new_tokens: int = DEFAULT_NEW_TOKENS,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> Generation:
        """Stops after `max_new_tokens`, at an end token, or when the sequence is full."""
        sampling = Sampling(temperature, top_k, top_p, seed)
        if not is_integer(max_new_tokens) or max_new_tokens < 1:
            raise ValueError(f"max_new_tokens is {max_new_tokens!r}; use 1 or more")
        prompt_ids = self.encode(prompt)
        self._prepare(prompt_ids, 0)
        most = min(max_new_tokens, self._facts.max_sequence_length - len(prompt_ids) + 1)
        rng = np.random.default_rng(seed)
        start = time.perf_counter()
        tokens = [sampling.choose(self.prefill(prompt_ids), rng)]
        prefilled = time.perf_counter()
        while len(tokens) < most and tokens[-1] not in self._facts.eos_token_ids:
            tokens.append(sampling.choose(self.step(tokens[-1]), rng))
        seconds = self._setup_seconds, prefilled - start, time.perf_counter() - prefilled
        text = self._tokenizer.decode(tokens)
        return Generation(text, tokens, *(round(1000 * each, 3) for each in seconds))

    def _too_long(self, size: str) -> ValueError:
        return ValueError(
            f"the text has {size}, but the bundle holds {self._facts.max_sequence_length} tokens; "
            "shorten it, or build with a larger --max-sequence-length"
        )

    def _prepare(self, tokens: list[int], start: int) -> _Decoder:
        if not tokens:
            raise ValueError("the prompt is empty; give some text")
        if start + len(tokens) > self._facts.max_sequence_length:
            raise self._too_long(f"{start + len(tokens)} tokens")
        for token in tokens:
            if not is_integer(token) or not 0 <= token < self._facts.vocab_size:
                raise ValueError(f"{token!r} is no token; the model has {self._facts.vocab_size}")
        if self._decoder is None:
            began = time.perf_counter()
            self._decoder = _Decoder(self._bundle, self._facts.caches)
            self._setup_seconds += time.perf_counter() - began
        return self._decoder

    def _advance(self, tokens: list[int], start: int) -> np.ndarray:
        decoder = self._prepare(tokens, start)
        with device.using_device(decoder.gpu):
            logits = decoder.run(tokens, start)
        self._length = start + len(tokens)
        return logits


def _read_tokenizer(bundle: Bundle) -> Any:
    tokenizers = require("tokenizers", extra="huggingface")
    text = bytes(bundle.member("tokenizer.json"))
    try:
        tokenizer = tokenizers.Tokenizer.from_buffer(text)
    except Exception as error:  # the library raises nothing more specific
        raise BundleError(
            f"{bundle.path} has a damaged tokenizer ({error}); build it again"
        ) from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer
