"""trtmc build --precision fp16, beside stock TensorRT with its FP16 flag, on ONNX exports."""

import concurrent.futures

from benchmarks.onnx_engines import build_both, export, measure_both
from benchmarks.report import Report, Row, Settings

MODELS, BATCH = ("bert", "vit", "resnet"), 8
MIN_SPEED_RATIO, MAX_SIZE_RATIO, MAX_ERROR_RATIO = 0.95, 1.05, 1.5


def _meets_targets(row: Row) -> bool:
    is_fast, is_small = row["speed_ratio"] >= MIN_SPEED_RATIO, row["size_ratio"] <= MAX_SIZE_RATIO
    return is_fast and is_small and row["error_ratio"] <= MAX_ERROR_RATIO


def run(settings: Settings) -> Report:
    with concurrent.futures.ThreadPoolExecutor() as pool:
        built = list(
            pool.map(lambda name: build_both(settings, export(settings, name, BATCH)), MODELS)
        )
    settings.wait_for_quiet()
    rows = [measure_both(name, *paths) for name, paths in zip(MODELS, built, strict=True)]
    summary = {
        f"{row['model']}, {key}": value
        for row in rows
        for key, value in row.items()
        if key.endswith("ratio")
    }
    return Report(summary, rows, failed=not all(map(_meets_targets, rows)))
