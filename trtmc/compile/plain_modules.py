"""Joins one or more compiled launches into a function with one signature and one search."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from trtmc._library.module import Module
from trtmc._signature.model import CallArgument
from trtmc._signature.search import MAX_VARIANTS, Config, Search, listed_search
from trtmc.compile.launch_plan import Planner
from trtmc.compile.libraries import CompiledCode
from trtmc.compile.parameters import Record
from trtmc.errors import SignatureError


@dataclass(frozen=True)
class CompiledLaunch:
    """One `__global__` or Triton function, compiled for each config of its search."""

    call: tuple[CallArgument, ...]
    search: Search | None
    # Given the final signature's planner and what a config adds to the function's name.
    variants: Callable[[Planner, str], list[Record]]
    clauses: tuple[str, ...] = ()  # what it adds to the signature


def _numbered(position: int, config: Config) -> Config:
    return {f"{name}_{position + 1}": value for name, value in config.items()}


def _joint_search(launches: Sequence[CompiledLaunch]) -> tuple[Search | None, dict[str, list[str]]]:
    """Returns the function's search, and for each of its variants those of the launches."""
    searched = {i: each.search for i, each in enumerate(launches) if each.search}
    positions, first = range(len(launches)), next(iter(searched.values()), None)
    if (
        first is None
        or len(searched) == 1
        or (len(set(searched.values())) == 1 and not first.listed)
    ):
        suffixes = first.variants if first else [""]
        return first, {
            each: [each if i in searched else "" for i in positions] for each in suffixes
        }
    if not all(each.listed for each in searched.values()):
        raise SignatureError("the launches declare different searches; give one for all of them")
    if (count := math.prod(len(each.configs) for each in searched.values())) > MAX_VARIANTS:
        raise SignatureError(
            f"the launches' configs have {count} combinations, and the limit is {MAX_VARIANTS}; "
            "give one launch its constants"
        )
    choices = itertools.product(*(each.configs for each in searched.values()))
    own = [dict(zip(searched, each, strict=True)) for each in choices]
    configs = [{n: v for i in each for n, v in _numbered(i, each[i]).items()} for each in own]
    joint = listed_search(configs, (name for each in searched.values() for name in each.key or ()))
    return joint, {
        joint.suffix(config): [searched[i].suffix(each[i]) if i in each else "" for i in positions]
        for config, each in zip(configs, own, strict=True)
    }


def plain_module(
    signature: str, launches: Sequence[CompiledLaunch], function: str, stem: str, use_cache: bool
) -> Module:
    clauses = dict.fromkeys(clause for each in launches for clause in each.clauses)
    planner = Planner("\n".join([signature, *clauses]), is_one_of_several=True, call=())
    search, suffixes = _joint_search(launches)

    def variants(position: int, suffix: str) -> list[Record]:
        launch = launches[position]
        return [
            each | {"limits": dataclasses.replace(each["limits"], position=position)}
            for each in launch.variants(planner.with_call(launch.call), suffix)
        ]

    records = {
        function + suffix: list(itertools.starmap(variants, enumerate(own)))
        for suffix, own in suffixes.items()
    }
    plans = {name: planner.plan(each) for name, each in records.items()}
    searches = {function: search} if search else {}
    code = CompiledCode(plans, use_cache=use_cache)
    return Module({function: planner.library_signature()}, code, stem, searches)
