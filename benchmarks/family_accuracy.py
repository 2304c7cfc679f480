"""accuracy.py's measure for the other families, on small checkpoints with random weights."""

from benchmarks.accuracy import measure, run_torch_script
from benchmarks.report import Report, Settings

FAMILIES = ("mistral", "qwen2", "qwen3")


def run(settings: Settings) -> Report:
    folders = {name: str(settings.folder / name) for name in FAMILIES}
    for name, folder in folders.items():
        run_torch_script(settings, "family_checkpoint.py", name, settings.smollm2, folder)
    return measure(settings, folders)
