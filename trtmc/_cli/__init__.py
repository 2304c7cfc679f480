"""The `trtmc` command. Each subcommand imports what it needs only when it runs."""

import argparse
import sys
from collections.abc import Sequence

import trtmc
from trtmc._base.overwrites import operation
from trtmc._base.temporary import clean_up_on_signals
from trtmc._cli import (
    bench,
    build,
    check,
    compile,
    doctor,
    export,
    inspect,
    refit,
    rewrite,
    run,
    tune,
)
from trtmc._cli.arguments import UsageError
from trtmc.errors import TrtmcError

_COMMANDS = {
    "compile": compile,
    "check": check,
    "tune": tune,
    "build": build,
    "refit": refit,
    "rewrite": rewrite,
    "run": run,
    "export": export,
    "bench": bench,
    "inspect": inspect,
    "doctor": doctor,
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="trtmc", description=trtmc.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"trtmc {trtmc.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        about = module.__doc__
        module.declare(commands.add_parser(name, help=about, description=about, allow_abbrev=False))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    clean_up_on_signals()
    parser = make_parser()
    options, rest = parser.parse_known_args(arguments)
    # argparse takes a list of positional arguments only in one piece.
    if hasattr(options, "settings") and not any(each.startswith("-") for each in rest):
        options.settings += rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        with operation():
            _COMMANDS[options.command].execute(options)
        sys.stdout.flush()
    except BrokenPipeError:
        sys.stdout = None  # Python would try to flush it again as it exits
        return 1
    except (UsageError, TrtmcError, ValueError, OSError, MemoryError) as error:
        print(f"trtmc {options.command}: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0
