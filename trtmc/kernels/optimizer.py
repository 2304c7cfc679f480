"""Times a network's blocks with two choices of shipped kernels, and keeps the best or neither."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from trtmc._base.log import list_names, say, warn
from trtmc.autotune import Tuner
from trtmc.errors import GraphError
from trtmc.graph import Graph, Verification
from trtmc.kernels.decisions import Decision, is_faster, table_of, time_at_opt
from trtmc.kernels.placing import TOLERANCE, Placer, UntimedPlacer

_TITLES = ("Blocks, with all the kernels", "Blocks, with those that win alone")
_SLOWER_BLOCKS = "the blocks are no faster with it"


def _block_decisions(
    results: Sequence[Verification | None], best: Verification | None
) -> list[Decision]:
    """Returns a row for each distinct choice."""
    rows: list[Decision] = []
    for title, own in zip(_TITLES, results, strict=True):
        if own and not any(own is each.verification for each in rows):
            reason = "" if own is best else own.failure or "slower"
            rows.append(Decision(title, own, own is best, reason))
    return rows


def _say_what_is_left(left: Mapping[str, str]) -> None:
    by_reason = collections.defaultdict(list)
    for name, reason in left.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        say(f"TensorRT keeps {list_names(names)}: {reason}")


def _choose(
    network: Any, placers: Sequence[Placer], tuner: Tuner, level: int | None
) -> tuple[Placer | None, list[Decision]]:
    """Returns the placer whose kernels make the blocks fastest, and the table's rows for that."""
    try:
        results = Graph(network).measure_changes(
            placers, tolerance=TOLERANCE, optimization_level=level, tuner=tuner
        )
    except GraphError as error:
        warn(f"Each kernel is judged on its own, since {error}")
        return placers[-1], []
    best = min(filter(is_faster, filter(None, results)), key=time_at_opt, default=None)
    winners = [placer for placer, own in zip(placers, results, strict=True) if own and own is best]
    return (winners[0] if winners else None), _block_decisions(results, best)


def optimize(
    network: Any,
    *,
    tuner: Tuner | None = None,
    optimization_level: int | None = None,
    timed: bool = True,
) -> list[Decision]:
    """Puts trtmc's own kernels into a network, wherever they make it faster.

    It times each kernel beside the layers that it would replace, and then whole blocks with and
    without the kernels. So it needs a GPU, unless the tuner's cache has those times. It logs a
    table of what it found. This is what `--optimize` does.

    Args:
        network: The fp16 or bf16 network of an `EngineBuilder`, with its profiles added.
        tuner: Tunes the kernels, and remembers the times. By default, a new one with no cache.
        optimization_level: TensorRT's, for the engines that are timed.
        timed: With False, it builds no engine to compare with, and puts in every kernel that fits.
            They are still tuned.

    Returns:
        A decision for each distinct region that a kernel was tried on.

    Raises:
        TrtmcError: If there is something to time, and no GPU.
    """
    with tuner or Tuner() as own:
        placers = [Placer(whole_blocks, own, optimization_level) for whole_blocks in (True, False)]
        winner, block_rows = (
            _choose(network, placers, own, optimization_level)
            if timed
            else (UntimedPlacer(own), [])
        )
        if winner:
            winner(network)
            decisions, left = winner.decisions, winner.left
        else:
            decisions = [
                dataclasses.replace(each, kept=False, reason=_SLOWER_BLOCKS) if each.kept else each
                for each in placers[0].decisions
            ]
            left = {}
        own.apply(network)
    if not decisions:
        say("No kernel fits; they take fp16 and bf16")
        return []
    for line in table_of([*decisions, *block_rows]):
        say(line)
    _say_what_is_left(left)
    return decisions
