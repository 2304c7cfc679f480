"""Sequences in a bundle's two engines. docs/models.md has their inputs and outputs."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from trtmc._base.log import warn
from trtmc._bundle.bundle import Bundle, DecoderFacts
from trtmc._cuda import device
from trtmc._cuda.device import DeviceArray
from trtmc._signature.call import TensorType
from trtmc._tensorrt.adapter import load_tensorrt
from trtmc._tensorrt.execution import Context, LoadedEngine
from trtmc.errors import TrtmcError
from trtmc.runtime.requirements import check_bundle
from trtmc.runtime.sampling import Sampler, Sampling
from trtmc.runtime.weights import upload_weights, weight_inputs

_ALIGNMENT = 256
_STEPS_AHEAD = 2  # so that the GPU never waits for the host


def _shaped(array: DeviceArray, *shape: int) -> DeviceArray:
    return dataclasses.replace(array, shape=shape)


def _side_by_side(types: Mapping[str, TensorType]) -> tuple[DeviceArray, dict[str, DeviceArray]]:
    """Returns one allocation, which one call clears, and each tensor's part of it."""
    sizes = (device.byte_size(each.shape, each.dtype) for each in types.values())
    *starts, end = itertools.accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)
    whole = DeviceArray.empty((end,), "uint8")
    return whole, {
        name: dataclasses.replace(
            whole, pointer=whole.pointer + start, shape=t.shape, dtype=t.dtype
        )
        for (name, t), start in zip(types.items(), starts, strict=True)
    }


class Decoding:
    """A batch of sequences in a decoder's two engines.

    All its tensors stay where they are, so a step is one CUDA graph.
    """

    def __init__(self, bundle: Bundle, facts: DecoderFacts) -> None:
        check_bundle(bundle)
        tensorrt = load_tensorrt(bundle.manifest.backend)
        engines = [LoadedEngine(tensorrt, bundle.engine(i)) for i in range(2)]
        self.gpu, self._facts, self._types = engines[0].gpu, facts, engines[0].inputs
        self.stream = device.Stream()
        self.prefill_context, self.decode_context = (Context(each, 0) for each in engines)
        self._vocabulary = engines[0].outputs["logits"].shape[-1]
        self._batch = self._room = 0
        if stored := bundle.manifest.weights:
            needed = stored.size + self._cache_bytes(facts.min_batch_size)
            device.require_free_memory(needed, f"the weights and the KV cache of {bundle.path}")
            weights, contexts = upload_weights(bundle), (self.prefill_context, self.decode_context)
            for engine, context in zip(engines, contexts, strict=True):
                for name, array in weight_inputs(bundle, weights, engine.inputs).items():
                    context.bind(name, array)

    def _cache_types(self, batch: int) -> dict[str, TensorType]:
        types = {name: self._types[name] for name in self._facts.caches}
        return {name: TensorType(t.dtype, (batch, *t.shape[1:])) for name, t in types.items()}

    def _cache_bytes(self, batch: int) -> int:
        return sum(device.byte_size(t.shape, t.dtype) for t in self._cache_types(batch).values())

    def _allocate(self, batch: int) -> None:
        """Allocates the tensors for the largest batch so far."""
        capacity = self._facts.max_sequence_length
        device.require_free_memory(self._cache_bytes(batch), f"the KV caches of {batch} sequences")
        self._cache_memory, self._caches = _side_by_side(self._cache_types(batch))
        self._logits, self._early_logits = (
            DeviceArray.empty((batch, self._vocabulary), "float32") for _ in range(2)
        )
        self._prompt = [DeviceArray.empty((batch, capacity), "int32") for _ in range(3)]
        self._sampler = Sampler(batch, capacity)
        self._room = batch

    def _resize(self, batch: int) -> None:
        if batch > self._room:
            self._allocate(batch)
        self._batch, self._can_capture = batch, True
        self._graph: device.Graph | None = None  # it holds only while the shapes do
        self._lasting = {n: _shaped(c, batch, *c.shape[1:]) for n, c in self._caches.items()}
        self._lasting |= {
            target: self._lasting[name] for name, target in self._facts.caches.items()
        }
        self._lasting["logits"] = _shaped(self._logits, batch, self._vocabulary)
        own = {"token_ids": self._sampler.tokens, "positions": self._sampler.positions}
        for name, array in (
            {n: _shaped(a, batch, 1) for n, a in own.items()} | self._lasting
        ).items():
            self.decode_context.bind(name, array)

    def prefill(self, prompts: Sequence[Sequence[int]]) -> None:
        """Starts a sequence from each prompt.

        What a short prompt's padding leaves in the cache is overwritten before it is read.
        """
        self.stream.synchronize()
        prompts = [*prompts, *[[0]] * (self._facts.min_batch_size - len(prompts))]
        batch, lengths = len(prompts), np.array(list(map(len, prompts)), np.int32)
        if resized := batch != self._batch:
            self._resize(batch)
        caches = self._cache_memory  # a masked value still counts if it is a NaN
        device.call("cuMemsetD8Async", caches.pointer, 0, caches.nbytes, self.stream.handle)
        self._sampler.positions.upload(lengths - 1)
        longest = int(lengths.max())
        tokens = np.array([[*each, *[0] * (longest - len(each))] for each in prompts])
        size = self._facts.max_prefill_length or longest
        last_chunks = (lengths - 1) // size
        for chunk, start in enumerate(range(0, longest, size)):
            self._bind_chunk(tokens[:, start : start + size], start, lengths)
            for name, array in self._lasting.items() if resized and not chunk else ():
                self.prefill_context.bind(name, array)
            self.prefill_context.execute(self.stream.handle)
            if start + size < longest:  # the next chunk overwrites the logits of prompts that end
                self._copy_rows(self._early_logits, self._logits, last_chunks == chunk)
                self.stream.synchronize()
        self._copy_rows(self._logits, self._early_logits, last_chunks < last_chunks.max())

    def _bind_chunk(self, tokens: np.ndarray, start: int, lengths: np.ndarray) -> None:
        batch, length = tokens.shape
        values = {
            "token_ids": tokens,
            "positions": np.tile(start + np.arange(length), (batch, 1)),
            "last_token": length * np.arange(batch) + np.clip(lengths - 1 - start, 0, length - 1),
        }
        for (name, own), array in zip(values.items(), self._prompt, strict=True):
            array.upload(own.astype(np.int32))
            self.prefill_context.bind(name, _shaped(array, *own.shape))

    def _copy_rows(self, target: DeviceArray, source: DeviceArray, chosen: np.ndarray) -> None:
        size = source.nbytes // source.shape[0]
        for offset in (size * np.flatnonzero(chosen)).tolist():
            device.copy(target.pointer + offset, source.pointer + offset, size, self.stream.handle)

    def force_step(self, tokens: Sequence[int], positions: Sequence[int]) -> None:
        """Decodes one step with the caller's tokens, for the first sequences."""
        self.stream.synchronize()
        self._sampler.tokens.upload(np.array(tokens, np.int32))
        self._sampler.positions.upload(np.array(positions, np.int32))
        self.decode_context.execute(self.stream.handle)

    @property
    def is_graphed(self) -> bool:
        return self._graph is not None

    def logits(self) -> np.ndarray:
        return self._lasting["logits"].numpy()

    def _advance(self, stream: int) -> None:
        self.decode_context.execute(stream)
        self._sampler.launch(self._lasting["logits"], stream)

    def queue_step(self) -> None:
        """Queues a decode step.

        The first runs as it is, to load its code and show its errors, and is then captured.
        """
        if self._graph:
            self._graph.launch(self.stream.handle)
            return
        self._advance(self.stream.handle)
        if self._can_capture:
            self._can_capture = False
            try:
                self._graph = device.Graph(self._advance)
            except TrtmcError:
                warn(
                    "A step cannot be a CUDA graph, and is slower; see min_batch_size in the manual"
                )

    def tokens(self, count: int, sampling: Sampling) -> Iterator[list[int]]:
        """Yields the next token of each sequence, up to `count` times. Call `prefill` first."""
        self._sampler.start(sampling)
        self._sampler.launch(self._lasting["logits"], self.stream.handle)
        events = [device.Event() for _ in range(_STEPS_AHEAD + 1)]
        events[0].record(self.stream.handle)
        queued = 1
        for step in range(count):
            while step and queued < min(step + _STEPS_AHEAD + 1, count):
                self.queue_step()
                events[queued % len(events)].record(self.stream.handle)
                queued += 1
            events[step % len(events)].synchronize()
            yield self._sampler.chosen(step, self._batch)
