"""One pass over the rewrites, which puts shipped kernels into a network."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from trtmc._base.log import warn
from trtmc.autotune import Tuner
from trtmc.byok import shipped
from trtmc.errors import GraphError, SignatureError
from trtmc.graph import Graph, Match, Proposal, Verification
from trtmc.kernels.decisions import Decision, is_faster, time_at_opt
from trtmc.kernels.deferred_norms import bypass_shape_readers, defer_norms
from trtmc.kernels.fp32_residual import fp32_variants
from trtmc.kernels.fusion_breaks import FusionBreaks
from trtmc.kernels.rewrites import Rewrite, load_once, read_rewrites
from trtmc.kernels.variants import Placement, make_variants
from trtmc.kernels.walks import live_layers

# TensorRT's fastest GEMMs accumulate in fp16, so its own layers are the less exact side.
TOLERANCE = 2**-4
_FOR_ITS_BLOCKS = "for its blocks"


@dataclass(frozen=True)
class _Offer:
    """A kernel that fits a match, and what its trial gave."""

    rewrite: Rewrite
    proposal: Proposal
    result: Verification


def _proposal(graph: Graph, rewrite: Rewrite, match: Match) -> Proposal | None:
    inputs, outputs = dict(match.inputs), list(match.outputs)
    if rewrite.variable and all(graph.values(inputs[n]) is not None for n in rewrite.variable):
        return None
    for name in rewrite.transposed:
        if (values := graph.values(inputs[name])) is None or values.ndim < 2:
            return None
        inputs[name] = values.swapaxes(-1, -2)
    scalars = match.scalars | rewrite.scalars
    for name in rewrite.numbers:
        if (values := graph.values(inputs.pop(name))) is None or values.size != 1:
            return None
        scalars[name] = values.item()
    if rewrite.includes_fp32_cast:
        readers = graph.readers(outputs[0])
        if len(readers) != 1 or not hasattr(readers[0], "to_type"):
            return None
        outputs[0] = readers[0].get_output(0)
    kernel = load_once(rewrite.library, rewrite.function)
    return Proposal(kernel, inputs, outputs, scalars)


def _rivals(rewrites: Sequence[Rewrite]) -> list[list[Rewrite]]:
    """Groups the kernels that could take the same place, each group where its first one stands."""
    groups: dict[str, list[Rewrite]] = {}
    for each in rewrites:
        groups.setdefault(each.pattern, []).append(each)
    return list(groups.values())


class Placer:
    """Makes one choice of kernels in a network.

    With `whole_blocks`, a kernel takes every place that repeats from block to block, even where it
    is slower on its own. Without, it takes only those where it is faster and breaks no fusion.

    Attributes:
        decisions: One for each distinct region that was tried.
        left: Why each of the GEMMs that stay with TensorRT does, by its name.
    """

    def __init__(self, whole_blocks: bool, tuner: Tuner, level: int | None) -> None:
        self._whole_blocks, self._tuner, self._level = whole_blocks, tuner, level

    def __call__(self, network: Any) -> None:
        self._network, self._graph = network, Graph(network)
        self.decisions: list[Decision] = []
        self._placed: list[Placement] = []
        self._gemms = {each.name for each in self._graph.layers(type="MATRIX_MULTIPLY")}
        self._reasons: dict[str, str] = {}
        usable = [each for each in read_rewrites() if shipped.runs_here(each.library)]
        for rivals in _rivals(usable):
            rivals = [each for each in rivals if not any(map(self._graph.layers, each.unless))]
            if rivals and rivals[0].pattern == "attention":
                self._place_attention(rivals)
            elif rivals:
                self._place(rivals)
        self._make_variants()
        live = live_layers(self._graph, network)
        gemms = (each.name for each in self._graph.layers(type="MATRIX_MULTIPLY") if each in live)
        self.left = {name: self._reasons.get(name, "no kernel fits") for name in gemms}

    def _make_variants(self) -> None:
        graph, live = self._graph, live_layers(self._graph, self._network)
        in_fp32 = fp32_variants(graph, live, self._placed)
        make_variants(graph, defer_norms(graph, live, self._placed, in_fp32))
        bypass_shape_readers(graph, self._placed)

    def _find(self, rewrite: Rewrite) -> list[Match]:
        return self._graph.find(rewrite.pattern, shared=rewrite.shared, missing_ok=True)

    def _leave(self, match: Match, reason: str) -> None:
        for name in self._gemms.intersection(match.layers):
            self._reasons.setdefault(name, reason)

    def _place_attention(self, rivals: Sequence[Rewrite]) -> None:
        """TensorRT fuses an attention with its projections, so it has no trial of its own."""
        matches, reason = self._find(rivals[0]), "it is replaced only with its whole block"
        for rewrite in rivals if matches and self._whole_blocks else ():
            kernel = load_once(rewrite.library, rewrite.function)
            try:
                swaps = self._graph.replace_all(rewrite.pattern, kernel, shared=rewrite.shared)
            except (GraphError, SignatureError) as error:
                reason = str(error)
                continue
            result = Verification(kernel.name, [each.replaced[-1] for each in swaps], [])
            self.decisions.append(Decision(rewrite.title, result, True, _FOR_ITS_BLOCKS))
            return
        for match in matches:
            self._leave(match, reason)

    def _candidates(self, rewrite: Rewrite) -> list[Match]:
        """Returns the matches that are worth a trial."""
        matches = self._find(rewrite)
        if not rewrite.alone:  # a GEMM that was left as part of more is not tried with less
            matches = [each for each in matches if self._reasons.keys().isdisjoint(each.layers)]
        if not matches:
            return []
        breaks, found = FusionBreaks(self._graph, self._network), []
        must_be_alone = rewrite.alone and not (self._whole_blocks and len(matches) > 1)
        for match in matches:
            is_fused = must_be_alone and not breaks.is_alone(match)
            if is_fused or (not self._whole_blocks and breaks.would_break(match)):
                self._leave(match, "a kernel there would break a fusion")
            else:
                found.append(match)
        return found

    def _offers(self, rewrite: Rewrite, matches: Sequence[Match]) -> dict[int, _Offer]:
        """Tries a kernel on matches. Returns its offers, by the identity of those that it fits."""
        fitting = {id(m): own for m in matches if (own := _proposal(self._graph, rewrite, m))}
        try:
            results = self._graph.measure(
                list(fitting.values()),
                tolerance=TOLERANCE,
                tuner=self._tuner,
                optimization_level=self._level,
            )
        except GraphError as error:
            warn(f"{rewrite.title} is not tried: {error}")
            return {}
        pairs = zip(fitting.items(), results, strict=True)
        return {key: _Offer(rewrite, own, result) for (key, own), result in pairs if result}

    def _place(self, rivals: Sequence[Rewrite]) -> None:
        """A later rival is tried only where no earlier one beats TensorRT."""
        matches = self._candidates(rivals[0])
        offers: dict[int, list[_Offer]] = {id(each): [] for each in matches}
        for rewrite in rivals:
            open_ = [m for m in matches if not any(is_faster(o.result) for o in offers[id(m)])]
            for key, offer in self._offers(rewrite, open_).items() if open_ else ():
                offers[key].append(offer)
        taken = set()
        for match in matches:
            if chosen := self._choose(offers[id(match)]):
                swap = self._graph.replace(**vars(chosen.proposal), shared=True)
                self._placed.append(Placement(chosen.rewrite, chosen.proposal, swap))
                taken.add(id(chosen.result))
            elif own := offers[id(match)]:
                self._leave(match, "the kernel fails" if own[-1].result.failure else "it is faster")
        tried = {id(each.result): each for each in itertools.chain(*offers.values())}
        self.decisions += [_decision(each, key in taken) for key, each in tried.items()]

    def _choose(self, offers: Sequence[_Offer]) -> _Offer | None:
        if winners := [each for each in offers if is_faster(each.result)]:
            return winners[0]
        sound = [each for each in offers if not each.result.failure]
        repeated = [each for each in sound if self._whole_blocks and len(each.result.layers) > 1]
        return min(repeated, key=lambda each: time_at_opt(each.result), default=None)


class UntimedPlacer(Placer):
    """Gives each place to the first kernel that fits it."""

    def __init__(self, tuner: Tuner) -> None:
        super().__init__(True, tuner, None)

    def _place(self, rivals: Sequence[Rewrite]) -> None:
        graph, matches = self._graph, self._find(rivals[0])
        for rewrite in rivals:
            proposals = {id(m): own for m in matches if (own := _proposal(graph, rewrite, m))}
            fits = graph.fits(list(proposals.values())) if proposals else []
            taken = dict(itertools.compress(proposals.items(), fits))
            swaps = [graph.replace(**vars(each), shared=True) for each in taken.values()]
            self._placed += map(Placement, itertools.repeat(rewrite), taken.values(), swaps)
            matches = [each for each in matches if id(each) not in taken]
            if swaps:
                result = Verification(swaps[0].kernel.name, [s.replaced[-1] for s in swaps], [])
                self.decisions.append(Decision(rewrite.title, result, True, "not timed"))


def _decision(offer: _Offer, kept: bool) -> Decision:
    if kept:
        reason = "" if is_faster(offer.result) else _FOR_ITS_BLOCKS
    else:
        reason = offer.result.failure or "slower"
    return Decision(offer.rewrite.title, offer.result, kept, reason)
