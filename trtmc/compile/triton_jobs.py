"""The variants of a Triton kernel that its signature calls for: types, absent inputs, alignment."""

import itertools
from dataclasses import dataclass

from trtmc._signature.expressions import Operation, names_in
from trtmc._signature.model import Star
from trtmc.compile.launch_plan import Planner
from trtmc.compile.parameters import Parameter, Types
from trtmc.errors import CompileError

MULTIPLE = 16  # of addresses and sizes, which lets Triton move 128 bits at once
MAX_VARIANTS = 256  # for each architecture and config
_TYPES = {
    **{"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "bool": "u1"},
    **{"int64": "i64", "int32": "i32", "int8": "i8"},
    **{"float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5"},
}
_SCALARS = {"int": "i32", "float": "fp32", "bool": "u1", "null": None}


def _assumptions(planner: Planner) -> list[list[int]]:
    """Lists the parameters that each variant takes for multiples of 16, the most first.

    The middle one spares the sizes that count rows, as those seldom are and seldom matter.
    """
    rows: set[str] = set()
    for dims in (each.dims for each in planner.signature.inputs if len(each.dims) > 1):
        rows |= {dims[0].name} if isinstance(dims[0], Star) else set(names_in(dims[0]))
    certain = {
        each.left.left
        for each in planner.signature.conditions
        if isinstance(each.left, Operation)
        and (each.left.op, each.relation, each.right) == ("mod", "==", 0)
        and isinstance(each.left.right, int)
        and each.left.right % MULTIPLE == 0
    }
    levels: list[list[int]] = [[], [], []]
    for index, parameter in enumerate(planner.parameters):
        value = parameter.value
        if parameter.kind == "pointer":
            count = 2
        elif parameter.kind != "int" or value is None:
            count = 0
        elif isinstance(value, int):
            count = 3 if value % MULTIPLE == 0 else 0
        else:
            count = 3 if value in certain else 1 if rows.issuperset(names_in(value)) else 2
        for level in levels[:count]:
            level.append(index)
    return [list(each) for each in dict.fromkeys(map(tuple, levels))]


@dataclass(frozen=True)
class Job:
    types: Types
    absent: list[int]  # among the signature's tensors
    kinds: list[str | None]  # Triton's type of each parameter
    assumptions: list[list[int]]


def jobs_of(planner: Planner) -> list[Job]:
    """Returns one for each combination of types and of absent inputs."""
    optional = [i for i, each in enumerate(planner.tensors) if each.optional]
    combinations, assumptions = planner.type_combinations(), _assumptions(planner)
    if len(combinations) * len(assumptions) << len(optional) > MAX_VARIANTS:
        raise CompileError(f"its types and optional inputs need over {MAX_VARIANTS} variants")
    jobs = []
    for types in combinations:
        for missed in itertools.product((False, True), repeat=len(optional)):
            absent = list(itertools.compress(optional, missed))
            kinds = [_type_of(each, types, absent) for each in planner.parameters]
            jobs.append(Job(types, absent, kinds, assumptions))
    return jobs


def _type_of(parameter: Parameter, types: Types, absent: list[int]) -> str | None:
    """Returns Triton's type for a parameter. A None is compiled into the kernel, and is none."""
    if parameter.fields:
        raise CompileError(
            f"Triton takes no {parameter.name}; pass plain numbers, and annotate their types"
        )
    if parameter.tensor is None:
        return _SCALARS[parameter.kind]
    dtype = str(types.get(str(parameter.tensor.dtype), parameter.tensor.dtype))
    return None if parameter.record["pointer"] in absent else "*" + _TYPES.get(dtype, "u8")
