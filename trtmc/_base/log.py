"""Progress and warnings. They go to the logger `trtmc`, and with no handler, to standard error."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator

_INTERVAL_SECONDS = 15
_NAMES_SHOWN = 3
_OWN = logging.getLogger("trtmc")
_TENSORRT = logging.getLogger("trtmc.tensorrt")
_COMPILER = logging.getLogger("trtmc.compiler")


def _with_ancestors(logger: logging.Logger) -> Iterator[logging.Logger]:
    yield logger
    if logger.propagate and logger.parent:
        yield from _with_ancestors(logger.parent)


def _is_routed(logger: logging.Logger) -> bool:
    """Whether the program has set up a handler. pytest's only take a copy, and show nothing."""
    handlers = (handler for each in _with_ancestors(logger) for handler in each.handlers)
    return any(not type(each).__module__.startswith("_pytest.") for each in handlers)


def _log(logger: logging.Logger, prefix: str, level: int, message: str) -> None:
    if logger.hasHandlers():
        logger.log(level, message)
    # logging's own last resort would drop progress, and so would the root logger's default level.
    is_wanted = level >= (logger.level or _OWN.level) and level > logging.root.manager.disable
    if is_wanted and not logger.disabled and not _is_routed(logger):
        print(prefix + message, file=sys.stderr, flush=True)


def list_names(names: Iterable[str]) -> str:
    """Returns the first few names, and how many more there are."""
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _NAMES_SHOWN
    return ", ".join(distinct[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def say(message: str) -> None:
    """Logs progress, or a result."""
    _log(_OWN, "[trtmc] ", logging.INFO, message)


def warn(message: str) -> None:
    """Logs something that the user may want to act on."""
    _log(_OWN, "[trtmc] ", logging.WARNING, message)


def relay_tensorrt(message: str, is_warning: bool) -> None:
    """Logs a line of TensorRT's own."""
    _log(_TENSORRT, "[TensorRT] ", logging.WARNING if is_warning else logging.INFO, message)


def relay_compiler(message: str) -> None:
    """Logs a compiler's warnings."""
    _log(_COMPILER, "", logging.WARNING, message)


@contextlib.contextmanager
def stage(title: str) -> Iterator[None]:
    """Names a stage, and says now and then that it still runs."""
    start = time.monotonic()
    done = threading.Event()

    def tick() -> None:
        while not done.wait(_INTERVAL_SECONDS):
            say(f"{title}: {time.monotonic() - start:.0f} s so far")

    say(title)
    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()


def with_progress(title: str, blocks: Iterable[memoryview], total: int) -> Iterator[memoryview]:
    """Passes on blocks of `total` bytes in all, and says now and then how much time is left."""
    start = last = time.monotonic()
    done = 0
    say(title)
    for block in blocks:
        yield block
        done += block.nbytes
        if done and (now := time.monotonic()) - last >= _INTERVAL_SECONDS:
            say(
                f"{title}: {done / total:.0%}, with {(now - start) * (total / done - 1):.0f} s left"
            )
            last = now
