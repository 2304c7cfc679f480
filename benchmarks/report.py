"""What each part of the suite is given, and what it returns."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Settings:
    """The suite's flags, as one part gets them. suite.py describes each."""

    part: str
    folder: Path
    torch_python: str
    installed_python: str
    gpt2: str
    smollm2: str
    layers: int | None
    optimization_level: int | None
    reuse: bool
    models: list[str]
    batches: list[str]
    encoder_batches: list[str]
    large_models: list[str]

    def wait_for_quiet(self) -> None:
        """Says that the part has prepared, and returns when it has the machine to itself."""
        (self.folder / f"{self.part}.ready").touch()
        if not sys.stdin.readline():
            sys.exit("the suite has ended")


@dataclass(frozen=True)
class Report:
    """The result of a part.

    Attributes:
        summary: The figures that the suite prints.
        rows: Every case, with the spread of each time.
        failed: Whether a value was wrong, or a limit was missed.
    """

    summary: dict[str, Any]
    rows: list[Row]
    failed: bool = False
