"""What `optimize` decided, and the table that says so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trtmc.graph import Verification


@dataclass(frozen=True)
class Decision:
    """What `optimize` found for one kernel, in all the places that are alike.

    Attributes:
        title: What the printed table calls the swap.
        verification: Its error and times. Its `layers` are the last one of each place. It has no
            measurements if nothing was timed, or for an encoder's attention, which is only tried
            with its whole block.
        kept: Whether the kernel is now in the network.
        reason: Why it is not, or why it is though it did not win on its own.
    """

    title: str
    verification: Verification
    kept: bool
    reason: str = ""


def is_faster(result: Verification) -> bool:
    """Whether the kernels win at every shape."""
    gains = [(each.layers_us or 0) - (each.kernel_us or 0) for each in result.measurements]
    return min(gains, default=0) > 0


def time_at_opt(result: Verification) -> float:
    """Returns the kernels' time at the opt shape, as a share of TensorRT's."""
    # The measurements are at the distinct ones of the min, opt and max shapes.
    own = result.measurements[:2][-1]
    return (own.kernel_us or 0) / (own.layers_us or 1)


def _rows(decision: Decision) -> Iterator[tuple[str, ...]]:
    lead = decision.title, str(len(decision.verification.layers))
    verdict = ("kept" if decision.kept else "not kept") + f": {decision.reason}".rstrip(": ")
    if not decision.verification.measurements:
        yield (*lead, "", "", "", verdict)
    for each in decision.verification.measurements:
        shape = str(list(next(iter(each.shapes.values()), ())))
        yield (*lead, shape, f"{each.layers_us:.1f} us", f"{each.kernel_us:.1f} us", verdict)
        lead, verdict = ("", ""), ""


def table_of(decisions: Sequence[Decision]) -> Iterator[str]:
    rows: list[tuple[str, ...]] = [("Swap", "Places", "First input", "TensorRT", "Kernel", "")]
    rows += [row for each in decisions for row in _rows(each)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
