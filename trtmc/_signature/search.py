"""The configs that a kernel can be run with. docs/tuning.md describes them."""

import dataclasses
import functools
import hashlib
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from trtmc._base.dtypes import find_dtype
from trtmc._signature.expressions import names_in
from trtmc._signature.model import REQUIRED, Signature, Star
from trtmc._signature.rules import UNKNOWN, names_of, parse_rule, translate
from trtmc._signature.scalars import checked_scalar, is_integer
from trtmc.errors import SignatureError

Value = int | float | bool | str
Config = dict[str, Value]
_Function = TypeVar("_Function", bound=Callable[..., Any])

MAX_GRID, MAX_VARIANTS, MAX_RULES = 16384, 256, 32
MARK = "trtmc_search"  # the attribute that the decorator sets


@dataclass(frozen=True)
class Search:
    """The configs that a kernel can be run with. `search` makes one.

    None of its attributes is public.
    It is also a decorator, for a `triton.jit` function or the `export` of a CuTe DSL script.
    """

    parts: tuple[tuple[str, tuple[Value, ...]], ...]
    defaults: tuple[tuple[str, Value], ...] = ()
    rules: tuple[str, ...] = ()
    compiled: tuple[str, ...] = ()  # the parts that choose a variant; the others are scalars
    listed: tuple[tuple[Value, ...], ...] = ()  # the configs, if they are not the parts' whole grid
    key: tuple[str, ...] | None = None  # the dimensions that the choice depends on; by default, all

    def __call__(self, function: _Function) -> _Function:
        if not callable(function) or dataclasses.is_dataclass(function):
            raise TypeError(
                "a search decorates a triton.jit function, or the export of a CuTe DSL script; "
                "give it to any other kernel as search="
            )
        setattr(function, MARK, self)
        return function

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.parts]

    @property
    def configs(self) -> list[Config]:
        """The configs that the rule does not exclude outright, with the default first."""
        return _configs(self)

    @property
    def variants(self) -> dict[str, Config]:
        """The values of the compiled parts, by what they add to the function's name."""
        return {self.suffix(c): {name: c[name] for name in self.compiled} for c in self.configs}

    def suffix(self, config: Mapping[str, Value]) -> str:
        """Returns what a config's variant adds to the function's name: for the default, nothing."""
        if all(config[name] == self.configs[0][name] for name in self.compiled):
            return ""
        return "".join(f"__{name}_{_spelled(config[name])}" for name in self.compiled)

    def with_compiled(self, names: Iterable[str]) -> "Search":
        wanted = set(names)
        result = dataclasses.replace(self, compiled=tuple(n for n in self.names if n in wanted))
        if len(result.variants) > MAX_VARIANTS:
            raise SignatureError(f"the search has over {MAX_VARIANTS} variants to compile")
        return result

    def compiled_for(self, signature: Signature) -> "Search":
        """Marks as compiled in each part that the signature does not pass as a scalar."""
        return self.with_compiled(set(self.names) - {each.name for each in signature.scalars})

    def fitted(self, signature: Signature) -> "Search":
        """Checks it against a signature, whose scalars' defaults also serve as its own."""
        scalars, taken = {each.name: each for each in signature.scalars}, _names_in(signature)
        defaults = dict(self.defaults)
        for name, values in self.parts:
            if name in self.compiled:
                if name in taken:
                    raise SignatureError(
                        f"the part {name!r} is compiled in, but the signature has it"
                    )
                continue
            if name not in scalars:
                raise SignatureError(
                    f"the part {name!r} is no scalar of the signature; add it there, as in "
                    f"`{name}: int`"
                )
            for value in values:
                checked_scalar(scalars[name], value)
            if scalars[name].default is not REQUIRED and scalars[name].default in values:
                defaults.setdefault(name, scalars[name].default)
        for text in self.rules:
            for name in sorted(names_of(text) - taken - set(self.names)):
                if not find_dtype(name):
                    raise SignatureError(f"the rule {text!r} has {name!r}, which names nothing")
        result = dataclasses.replace(self, defaults=tuple(defaults.items()))
        if result.suffix(self.configs[0]):
            raise SignatureError("the rule excludes the signature's defaults; give default=")
        return result

    def record(self) -> dict[str, Any]:
        record: dict[str, Any] = {"parts": [[name, list(values)] for name, values in self.parts]}
        record |= {"default": dict(self.defaults), "rule": list(self.rules)}
        record |= {"compiled": list(self.compiled)}
        record |= {"listed": list(map(list, self.listed))} if self.listed else {}
        return record | ({} if self.key is None else {"key": list(self.key)})

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "Search":
        parts = dict(record["parts"])
        if rows := record.get("listed"):
            configs = [dict(zip(parts, row, strict=True)) for row in rows]
            made = listed_search(configs, record.get("key"))
        else:
            made = search(**parts, default=record["default"], rule=record["rule"])
        return made.with_compiled(record["compiled"])


def describe_config(config: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={value}" for name, value in config.items())


def _spelled(value: Value) -> str:
    text = str(value)
    if re.fullmatch("[A-Za-z0-9]{1,16}", text):
        return text
    return "x" + hashlib.sha256(text.encode()).hexdigest()[:16]


def _names_in(signature: Signature) -> set[str]:
    names = {each.name for each in signature.parameters} | set(dict(signature.type_choices))
    for tensor in signature.inputs:
        names |= {tensor.dtype} if isinstance(tensor.dtype, str) else set()
        for dim in tensor.dims:
            names |= {dim.name} if isinstance(dim, Star) else set(names_in(dim))
    return names


@functools.lru_cache(maxsize=256)
def _configs(space: Search) -> list[Config]:
    unknown = {
        name: UNKNOWN for text in space.rules for name in names_of(text) if not find_dtype(name)
    }
    grid = space.listed or itertools.product(*(values for _, values in space.parts))
    configs = [dict(zip(space.names, each, strict=True)) for each in grid]
    configs = [each for each in configs if translate(space.rules, unknown | each) != 0]
    default = next((c for c in configs if dict(space.defaults).items() <= c.items()), None)
    if default is None:
        which = f"with {describe_config(dict(space.defaults))}" if configs else "of the search"
        raise SignatureError(f"the rule excludes every config {which}")
    return [default, *(each for each in configs if each is not default)]


def _checked_values(name: str, given: Any) -> tuple[Value, ...]:
    if not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII):
        raise SignatureError(f"the part {name!r} needs a name of letters, digits and _")
    if isinstance(given, str | bytes | Mapping | set) or not isinstance(given, Iterable):
        raise SignatureError(f"the part {name!r} is {given!r}; give a list of its candidates")
    values = [getattr(v, "tolist", lambda v=v: v)() for v in itertools.islice(given, MAX_GRID + 1)]
    for value in values:
        is_number = is_integer(value) or (isinstance(value, float) and math.isfinite(value))
        if not (is_number or isinstance(value, bool | str)):
            raise SignatureError(f"{name} cannot be {value!r}; use numbers, bools or strings")
    if not values or len(values) != len(set(values)) or len(values) != len(set(map(str, values))):
        raise SignatureError(f"the part {name!r} needs at least one candidate, and each only once")
    return tuple(values)


def search(
    tactics: Iterable[int] | None = None,
    /,
    *,
    rule: str | Iterable[str] = (),
    default: Mapping[str, Value] | None = None,
    **parts: Iterable[Value],
) -> Search:
    """Declares the candidates for each part of a kernel's config. The tuner walks their grid.

    Args:
        tactics: A plain list of numbers, which becomes the part `tactic`.
        rule: A condition that a config must meet, or several, as text such as `"tile <= 2 * M"`.
        default: The values for when nothing is tuned. Otherwise they are the signature's defaults,
            or the first candidates.
        **parts: Each part's candidates: numbers, bools or strings.

    Returns:
        The search, to use as a decorator or to give as `search=`.

    Raises:
        SignatureError: If a part or a rule is malformed, the rule excludes every config, or there
            are too many.
    """
    if tactics is not None and "tactic" in parts:
        raise SignatureError("the search has the part 'tactic' twice")
    named = ({} if tactics is None else {"tactic": tactics}) | parts
    checked = {name: _checked_values(name, values) for name, values in named.items()}
    if not checked or math.prod(map(len, checked.values())) > MAX_GRID:
        raise SignatureError(f"a search needs at least one part, and at most {MAX_GRID} configs")
    rules = [rule] if isinstance(rule, str) or not isinstance(rule, Iterable) else list(rule)
    if len(rules) > MAX_RULES or not all(isinstance(each, str) for each in rules):
        raise SignatureError(
            f"a library carries a rule as text, such as 'tile <= 2 * M'; give up to {MAX_RULES}"
        )
    for text in rules:
        parse_rule(text)
    if not isinstance(default, Mapping | None):
        raise SignatureError(f"the default is {default!r}; give a dict from parts to their values")
    for name, value in (default or {}).items():
        if value not in checked.get(name, ()):
            raise SignatureError(f"the default {name}={value!r} is none of the search's candidates")
    result = Search(tuple(checked.items()), tuple(sorted((default or {}).items())), tuple(rules))
    _configs(result)
    return result


def listed_search(configs: Sequence[Config], key: Iterable[str] | None) -> Search:
    """Returns a search of just these configs, all compiled in. The first is the default."""
    names = list(configs[0])
    rows = tuple(dict.fromkeys(tuple(each[name] for name in names) for each in configs))
    columns = (list(dict.fromkeys(column)) for column in zip(*rows, strict=True))
    parts = tuple((n, _checked_values(n, own)) for n, own in zip(names, columns, strict=True))
    dimensions = None if key is None else tuple(sorted(set(map(str, key))))
    return Search(parts, listed=rows, key=dimensions).with_compiled(names)


def checked_search(given: Any) -> Search:
    if not isinstance(given, Search):
        raise TypeError(f"search must come from trtmc.autotune.search, and not be {given!r}")
    return given
