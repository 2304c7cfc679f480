"""The README's chart, from the suite's results for the large models and the encoders."""

from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.report import Row
from benchmarks.timing import ratio_of

_ENCODERS = {"bert": "BERT-base", "vit": "ViT-base"}
_SIDES = {
    "TensorRT": "Stock TensorRT",
    "torch.compile": "torch.compile",
    "trtmc": "trtmc --optimize",
}
_ENCODER_BATCH = 8


def _panels(results: dict[str, Any]) -> list[tuple[str, int, Row]]:
    """Returns each one's title, the items in one run, and the sides' times for that."""
    step = next(each for each in results["large_models"]["rows"] if each["case"] == "step 1")
    panels = [(f"{step['model']}: tokens a second, at batch 1", 1, step["us"])]
    for row in results["encoders"]["rows"]:
        if row["batch"] == _ENCODER_BATCH:
            title = f"{_ENCODERS[row['model']]}: inputs a second, at batch {_ENCODER_BATCH}"
            panels.append((title, _ENCODER_BATCH, row["us"]))
    return panels


def draw_chart(results: dict[str, Any], path: str) -> None:
    panels = _panels(results)
    figure = Figure((8, 0.5 + 1.35 * len(panels)), layout="constrained", facecolor="white")
    heights = [len(times) for *_, times in panels]
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for (title, items, times), (axes,) in zip(panels, grid, strict=True):
        rates = {
            n: 1e6 * items / times[side]["median"] for side, n in _SIDES.items() if side in times
        }
        colors = ["0.75"] * (len(rates) - 1) + ["#2a7f3f"]
        bars = axes.barh(list(rates), list(rates.values()), color=colors)
        labels = [f"{each:,.0f}" for each in rates.values()]
        labels[-1] += f"  ({ratio_of(times):.2f} times the fastest peer's)"
        axes.bar_label(bars, labels, padding=4)
        axes.set_title(title, loc="left")
        axes.margins(x=0.8)
        axes.set_xticks([])
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    version = next(iter(results["encoders"]["versions"].values()))
    axes.set_xlabel(f"fp16, with random weights. {results['gpu']}, TensorRT {version}.")
    with rc_context({"svg.hashsalt": "trtmc", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
