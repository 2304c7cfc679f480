"""Text generation from a bundle. The cache stays on the GPU."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trtmc._base.extras import require
from trtmc._base.files import PathLike
from trtmc._bundle.bundle import Bundle
from trtmc._bundle.kernel_files import scope_for
from trtmc._cuda import device
from trtmc._signature.scalars import is_integer
from trtmc._tensorrt.kernel_scopes import kernel_scope
from trtmc.errors import BundleError, TrtmcError
from trtmc.runtime.chat import Messages, render_chat
from trtmc.runtime.decoding import Decoding
from trtmc.runtime.sampling import Sampling

Prompt = str | Messages

DEFAULT_NEW_TOKENS = 32
# No token is longer. A prompt that cannot fit is refused without being tokenized.
_MAX_TOKEN_CHARACTERS = 1024


@dataclass(frozen=True)
class Generation:
    """What a model generated after one prompt.

    Attributes:
        text: What follows the prompt.
        token_ids: Its tokens.
        setup_ms: The time to load the bundle.
        prefill_ms: The time up to the first token.
        decode_ms: The time for all the other tokens.
    """

    text: str
    token_ids: list[int]
    setup_ms: float
    prefill_ms: float
    decode_ms: float


@dataclass
class _Sequence:
    prompt: list[int]
    max_tokens: int
    follows_text: bool  # whether the prompt has more than special tokens
    tokens: list[int] = field(default_factory=list)
    done: bool = False
    shown: int = 0  # characters
    prefill_seconds: float = 0
    decode_seconds: float = 0


class TextGenerator:
    """Generates text from the bundle of a checkpoint, one batch at a time.

    Args:
        bundle: A bundle, or an exported folder. Load the kernels that it calls first, or trust its
            own.
        trust_kernels: Whether to load the native code that it holds.

    Raises:
        BundleError: If the bundle is damaged, or generates no text.
    """

    def __init__(self, bundle: PathLike, *, trust_kernels: bool = False) -> None:
        start = time.perf_counter()
        self._bundle = Bundle(bundle)
        if self._bundle.manifest.decoder is None:
            raise BundleError(f"{bundle} does not generate text; give it inputs instead")
        self._facts = self._bundle.manifest.decoder
        self._tokenizer = _read_tokenizer(self._bundle)
        self._scope = scope_for(self._bundle, trust_kernels)
        self._decoding: Decoding | None = None  # loaded once a prompt has been found good
        self._length = 0  # of the sequence that `step` continues
        self._runs = 0
        self._setup_seconds = time.perf_counter() - start

    def encode(self, prompt: Prompt, *, use_chat_template: bool = False) -> list[int]:
        """Turns a prompt into tokens.

        Args:
            prompt: A text. Under the chat template, it is the user's message, or a list of
                messages.
            use_chat_template: Whether to render the checkpoint's chat template first.

        Returns:
            The tokens.

        Raises:
            ValueError: If the prompt is far too long, or the template fails.
        """
        if use_chat_template and prompt:
            own = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            prompt = render_chat(self._bundle, own)
        if not isinstance(prompt, str):
            raise TypeError(f"the prompt must be a string, not {type(prompt).__name__}")
        if len(prompt) > _MAX_TOKEN_CHARACTERS * self._facts.max_sequence_length:
            raise self._too_long(f"{len(prompt)} characters")
        try:
            prompt.encode()
        except UnicodeError:
            raise ValueError("the prompt is not valid Unicode; give it in UTF-8") from None
        # A template writes its own special tokens.
        encoded = self._tokenizer.encode(prompt, add_special_tokens=not use_chat_template)
        return list(encoded.ids) if prompt else []

    def prefill(self, token_ids: Sequence[int]) -> np.ndarray:
        """Starts a sequence, for `step` to continue.

        Args:
            token_ids: Its tokens.

        Returns:
            The logits of the token that follows them, in fp32.

        Raises:
            ValueError: If there are no tokens or too many, or one is not the model's.
        """
        return self._advance(list(token_ids), 0)

    def step(self, token_id: int) -> np.ndarray:
        """Decodes one more token of the sequence.

        Args:
            token_id: The token to add.

        Returns:
            The logits of the token that follows it, in fp32.

        Raises:
            ValueError: If the sequence is full, or the token is not the model's.
        """
        return self._advance([token_id], self._length)

    def generate(self, prompt: Prompt, **settings: Any) -> Generation:
        """Continues one prompt.

        Args:
            prompt: As for `encode`.
            **settings: As for `generate_batch`.

        Returns:
            The new text, with its tokens and times.

        Raises:
            ValueError: If the prompt is empty or too long, or a setting is out of range.
        """
        return self.generate_batch([prompt], **settings)[0]

    def generate_batch(
        self,
        prompts: Sequence[Prompt],
        *,
        on_text: Callable[[int, str], object] | None = None,
        **settings: Any,
    ) -> list[Generation]:
        """Continues several prompts. A sequence stops at an end token, or when it is full.

        Args:
            prompts: Each as for `encode`. More than the bundle holds run one batch after another.
            on_text: Called with a prompt's index and each piece of its text, as that comes.
            **settings: `max_new_tokens`, 32 by default; `use_chat_template`; `ignore_eos`, to go on
                past an end token; and `temperature`, `top_k`, `top_p` and `seed`. Without the first
                three of those, it is greedy.

        Returns:
            A result for each prompt.

        Raises:
            ValueError: If a prompt is empty or too long, or a setting is out of range.
            TrtmcError: If the logits are not finite.
        """
        if isinstance(prompts, str):
            raise TypeError("prompts must be a list; for one prompt, use generate")
        sequences, steps = self._start(prompts, **settings)
        for index in steps:
            if on_text and (text := self._new_text(sequences[index])):
                on_text(index, text)
        return list(map(self._result, sequences))

    def stream(self, prompt: Prompt, **settings: Any) -> Iterator[str]:
        """Continues one prompt, and gives the text as it comes.

        Args:
            prompt: As for `encode`.
            **settings: As for `generate_batch`.

        Returns:
            An iterator over the pieces of the text.

        Raises:
            ValueError: If the prompt is empty or too long, or a setting is out of range.
        """
        (sequence,), steps = self._start([prompt], **settings)
        return (text for _ in steps if (text := self._new_text(sequence)))

    def _start(
        self,
        prompts: Sequence[Prompt],
        *,
        max_new_tokens: int = DEFAULT_NEW_TOKENS,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        use_chat_template: bool = False,
        ignore_eos: bool = False,
    ) -> tuple[list[_Sequence], Iterator[int]]:
        sampling = Sampling(temperature, top_k, top_p, seed)
        if not is_integer(max_new_tokens) or max_new_tokens < 1:
            raise ValueError(f"max_new_tokens is {max_new_tokens!r}; use 1 or more")
        sequences = []
        for prompt in prompts:
            self._check(tokens := self.encode(prompt, use_chat_template=use_chat_template), 0)
            room = self._facts.max_sequence_length - len(tokens) + 1
            follows_text = bool(self._tokenizer.decode(tokens))
            sequences.append(_Sequence(tokens, min(max_new_tokens, room), follows_text))
        ends = () if ignore_eos else self._facts.eos_token_ids
        return sequences, self._steps(sequences, sampling, ends)

    def _steps(
        self, sequences: list[_Sequence], sampling: Sampling, ends: Sequence[int]
    ) -> Iterator[int]:
        """Yields each sequence's index as it gains a token. Batches run one after another."""
        for first in range(0, len(sequences), self._facts.max_batch_size):
            batch, decoding = sequences[first:][: self._facts.max_batch_size], self._loaded()
            run = self._runs = self._runs + 1
            self._length, start = 0, time.perf_counter()
            with device.using_device(decoding.gpu):
                decoding.prefill([each.prompt for each in batch])
            own = dataclasses.replace(sampling, first_sequence=first)
            steps = decoding.tokens(max(each.max_tokens for each in batch), own)
            while not all(each.done for each in batch):
                if run != self._runs:
                    raise TrtmcError("the generator has begun another text; finish one at a time")
                with device.using_device(decoding.gpu):
                    tokens = next(steps)
                seconds = time.perf_counter() - start
                for index, (each, token) in enumerate(zip(batch, tokens, strict=False), first):
                    if not each.done:
                        self._add(each, token, ends, seconds)
                        self._length = (
                            len(each.prompt) + len(each.tokens) - 1 if len(batch) == 1 else 0
                        )
                        yield index

    def _add(self, sequence: _Sequence, token: int, ends: Sequence[int], seconds: float) -> None:
        if token < 0:
            raise TrtmcError(
                "the logits are not finite, as when a value overflows fp16; check the kernels, or "
                "build in bf16 or fp32"
            )
        sequence.prefill_seconds = sequence.prefill_seconds or seconds
        sequence.decode_seconds = seconds - sequence.prefill_seconds
        sequence.tokens.append(token)
        sequence.done = token in ends or len(sequence.tokens) == sequence.max_tokens

    def _text(self, sequence: _Sequence) -> str:
        return continuation(self._tokenizer, sequence.tokens, sequence.follows_text)

    def _new_text(self, sequence: _Sequence) -> str:
        """Returns the text that a sequence has gained.

        A character may span tokens, and is held back until it is whole.
        """
        text = self._text(sequence)
        new = (text if sequence.done else text.rstrip("\ufffd"))[sequence.shown :]
        sequence.shown += len(new)
        return new

    def _result(self, sequence: _Sequence) -> Generation:
        seconds = self._setup_seconds, sequence.prefill_seconds, sequence.decode_seconds
        text = self._text(sequence)
        return Generation(text, sequence.tokens, *(round(1000 * each, 3) for each in seconds))

    def _too_long(self, size: str) -> ValueError:
        return ValueError(
            f"the text has {size}, but the bundle holds {self._facts.max_sequence_length} tokens; "
            "shorten it, or build with a larger --max-sequence-length"
        )

    def _check(self, tokens: list[int], start: int) -> None:
        if not tokens:
            raise ValueError("the prompt is empty; give some text")
        if start + len(tokens) > self._facts.max_sequence_length:
            raise self._too_long(f"{start + len(tokens)} tokens")
        for token in tokens:
            if not is_integer(token) or not 0 <= token < self._facts.vocab_size:
                raise ValueError(f"{token!r} is no token; the model has {self._facts.vocab_size}")

    def _loaded(self) -> Decoding:
        if self._decoding is None:
            began = time.perf_counter()
            with kernel_scope(self._scope):
                self._decoding = Decoding(self._bundle, self._facts)
            self._setup_seconds += time.perf_counter() - began
        return self._decoding

    def _advance(self, tokens: list[int], start: int) -> np.ndarray:
        self._check(tokens, start)
        decoding = self._loaded()
        self._runs += 1
        with device.using_device(decoding.gpu):
            if start == 0:
                decoding.prefill([tokens])
            else:
                decoding.force_step(tokens, [start])
            logits = decoding.logits()[0]
        self._length = start + len(tokens)
        return logits


def continuation(tokenizer: Any, tokens: list[int], follows_text: bool) -> str:
    """Decodes new tokens. At the start of a text, many tokenizers would drop the first space."""
    before = tokenizer.encode("a", add_special_tokens=False).ids if follows_text else []
    text: str = tokenizer.decode(before + tokens)
    return text.removeprefix(tokenizer.decode(before))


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
