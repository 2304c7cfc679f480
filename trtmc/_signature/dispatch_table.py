"""From a kernel's search, and what has been tuned, to the table of a call."""

import dataclasses
import functools
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from trtmc._signature.binding import bind
from trtmc._signature.call import Call, Row, Table, TableConfig
from trtmc._signature.expressions import Expr, Name, names_in, substitute
from trtmc._signature.model import Condition, Signature, element_name
from trtmc._signature.rules import (
    PRESENT,
    Box,
    both,
    either,
    holds_throughout,
    negated,
    related,
    translate,
)
from trtmc._signature.search import Config, Search, describe_config
from trtmc.errors import SignatureError


class _Unset:
    def __repr__(self) -> str:
        return "tuned"


UNSET: Any = _Unset()  # the value of a part that is left to the table
_MAX_FALLBACKS = 32


@dataclass(frozen=True)
class Choice:
    """The best config for a bucket, which has a min and a max size for each dimension."""

    mode: dict[str, Any]  # the types, the inputs that are None, and the scalars
    bucket: dict[str, tuple[int, int]]
    config: Config
    microseconds: float


def mode_key(mode: Mapping[str, Any]) -> str:
    return json.dumps(mode, sort_keys=True)


def truth_of(conditions: Iterable[Condition], values: Mapping[str, Any]) -> Expr:
    """Returns what is 1 where conditions hold. One about a name with no value is left out."""
    result: Expr = 1
    for each in conditions:
        sides = each.left, each.right
        if all(values.get(name) is not None for side in sides for name in names_in(side)):
            left, right = (substitute(side, lambda leaf: values[leaf.name]) for side in sides)
            result = both(result, related(left, each.relation, right))
    return result


class Usage:
    """One set of arguments, with a TensorType for each tensor, under each config of a search."""

    def __init__(self, signature: Signature, search: Search, named: Mapping[str, Any]) -> None:
        self.signature, self.search, self.named = signature, search, named
        self.pins = {name: named[name] for name in search.names if named[name] is not UNSET}
        self._about_parts = [
            each
            for each in signature.conditions
            if {*names_in(each.left), *names_in(each.right)} & set(search.names)
        ]
        others = tuple(each for each in signature.conditions if each not in self._about_parts)
        loose = dataclasses.replace(signature, conditions=others)
        self.any_call = bind(loose, self._with(search.configs[0]))
        self.sizes = dict(self.any_call.sizes)
        scalars = {s.name: named[s.name] for s in signature.scalars if s.name not in search.names}
        absent = [each.name for each in signature.inputs if named[each.name] is None]
        types = dict(self.any_call.types)
        self.mode = {
            "types": {name: dtype.name for name, dtype in types.items()},
            "none": absent,
            "scalars": json.loads(json.dumps(scalars)),
        }
        self._values: dict[str, Any] = {
            each.name: None if each.name in absent else PRESENT for each in signature.inputs
        }
        self._values |= scalars | types
        for name, items in (each for each in scalars.items() if isinstance(each[1], tuple)):
            self._values |= {element_name(name, i): item for i, item in enumerate(items)}
        self._values |= {n: s if isinstance(s, int) else Name(n) for n, s in self.sizes.items()}
        self.admitted = truth_of(others, self._values)  # 1 at the sizes that the kernel takes

    def _with(self, config: Config) -> dict[str, Any]:
        return {**self.named, **{n: v for n, v in config.items() if n not in self.search.compiled}}

    @functools.cached_property
    def allowed(self) -> list[tuple[Config, Expr]]:
        """Each config that some sizes allow, with what is 1 at those."""
        found = []
        for config in self.search.configs:
            if self.pins.items() <= config.items():
                values = self._values | config
                truth = translate(self.search.rules, values)
                if truth != 0 and (truth := both(truth, truth_of(self._about_parts, values))) != 0:
                    found.append((config, truth))
        return found

    def allowed_throughout(self, bucket: Box, among: Config | None = None) -> list[Config]:
        proved = functools.cache(lambda truth: holds_throughout(truth, bucket))
        refused = negated(self.admitted)
        return [
            config
            for config, truth in self.allowed
            if among in (None, config) and (proved(truth) or proved(either(truth, refused)))
        ]

    def call(self, config: Config) -> TableConfig:
        call = bind(self.signature, self._with(config))
        if (call.inputs, call.outputs) != (self.any_call.inputs, self.any_call.outputs):
            raise SignatureError(
                "a part of its search changes an output; only a workspace may vary"
            )
        return TableConfig(describe_config(config), self.search.suffix(config), call)

    def fixed(self, config: Config) -> Call:
        """Returns the call that runs one config at every size."""
        own = self.call(config)
        return dataclasses.replace(
            own.call, table=Table((), (own,), (Row(0, None),), is_pinned=True)
        )

    def relevant(self, choices: Iterable[Choice]) -> list[Choice]:
        """Returns the choices that some sizes of this usage reach, the narrowest first."""
        own, static = mode_key(self.mode), self.sizes.items()
        found = [
            each
            for each in choices
            if not self.pins
            and mode_key(each.mode) == own
            and each.bucket.keys() == self.sizes.keys()
            and all(
                each.bucket[n][0] <= s <= each.bucket[n][1] for n, s in static if type(s) is int
            )
        ]
        return sorted(
            found,
            key=lambda c: (
                math.prod(b - a + 1 for a, b in c.bucket.values()),
                sorted(c.bucket.items()),
            ),
        )

    def _fallbacks(self) -> dict[Expr, Config]:
        """Returns the configs for untuned sizes: the default, or else the first that is allowed."""
        found: dict[Expr, Config] = {}
        for config, truth in self.allowed:
            found.setdefault(truth, config)
            if truth == 1:
                return dict([*list(found.items())[:-1][:_MAX_FALLBACKS], (truth, config)])
        if not found:
            which = f"with {describe_config(self.pins)}" if self.pins else "of its search"
            raise SignatureError(f"its rule allows no config {which} for these arguments")
        return dict(list(found.items())[:_MAX_FALLBACKS])

    def tabled(self, choices: Iterable[Choice]) -> Call:
        dynamic = {name: size for name, size in self.sizes.items() if not isinstance(size, int)}
        configs: list[Config] = []

        def index(config: Config) -> int:
            configs.extend([] if config in configs else [config])
            return configs.index(config)

        rows = []
        for each in self.relevant(choices):
            if not self.allowed_throughout(each.bucket, each.config):
                raise SignatureError(
                    f"the tuning cache has {describe_config(each.config)}, which its search does "
                    "not allow there; delete that entry, and tune again"
                )
            ranges = tuple(each.bucket[name] for name in dynamic)
            rows.append(Row(index(each.config), ranges, 1, each.microseconds))
        for truth, config in self._fallbacks().items():
            rows.append(Row(index(config), None, substitute(truth, lambda n: dynamic[n.name])))
        calls = tuple(map(self.call, configs))
        table = Table(tuple(dynamic.items()), calls, tuple(rows), is_pinned=bool(self.pins))
        return dataclasses.replace(table.configs[0].call, table=table)


def table_lines(table: Table) -> list[str]:
    """Describes each row of a table, for people to read."""
    lines = []
    for row in table.rows:
        pairs = zip(table.sizes, row.ranges or (), strict=False)
        where = " ".join(f"{name}={low}..{high}" for (name, _), (low, high) in pairs) or "always"
        if row.ranges is None:
            where = "otherwise" + ", where the rule allows" * (row.when != 1)
        time = "" if row.microseconds is None else f" ({row.microseconds} us)"
        lines.append(f"{where}: {table.configs[row.config].name}{time}")
    return lines
