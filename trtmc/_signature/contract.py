"""Writes a call as the JSON that the plugin reads, its `shape_spec`."""

import json
from collections.abc import Sequence
from typing import Any

from trtmc._base.dtypes import INT32
from trtmc._signature.call import Call, CallTensor, ScalarArgument, Table, TensorArgument
from trtmc._signature.carriers import Carrier
from trtmc._signature.expressions import Axis, Expr, substitute, to_json
from trtmc._signature.float_expressions import float_to_json

VERSION = 3  # a contract has the lowest version that can say it, so that older plugins read it

Carriers = Sequence[Carrier | None]


class _Writer:
    def __init__(
        self, call: Call, ranks: Sequence[int], inputs: Carriers, outputs: Carriers
    ) -> None:
        self.call = call
        self.ranks = ranks
        self.carriers = {"input": inputs, "output": outputs}

    def _host_size(self, leaf: Axis) -> Expr:
        carrier = self.carriers["input"][leaf.input]
        if carrier and carrier.row is not None and leaf.axis == self.ranks[leaf.input] - 1:
            return carrier.row
        return leaf

    def expression(self, expr: Expr) -> Any:
        return to_json(substitute(expr, self._host_size))

    def output(self, tensor: CallTensor, carrier: Carrier | None) -> dict[str, Any]:
        dtype = INT32.name if carrier else tensor.dtype.name
        if tensor.updates is not None:
            return {
                "dims": f"same_as_input_{tensor.updates}",
                "dtype": dtype,
                "updates": tensor.updates,
            }
        dims = carrier.carrying_shape(tensor.dims) if carrier else tensor.dims
        entry: dict[str, Any] = {"dims": list(map(self.expression, dims)), "dtype": dtype}
        entry |= {"zeroed": True} if tensor.is_zeroed else {}
        entry |= {} if tensor.count is None else {"count": tensor.count}
        return entry | (
            {} if tensor.at_most is None else {"at_most": self.expression(tensor.at_most)}
        )

    def argument(self, argument: TensorArgument | ScalarArgument) -> dict[str, Any]:
        if isinstance(argument, ScalarArgument):
            value = argument.value
            if argument.kind in ("int", "ints"):
                value = (
                    self.expression(value)
                    if argument.kind == "int"
                    else list(map(self.expression, value))
                )
            elif argument.kind == "float":
                value = float_to_json(value, self.expression)
            return {"type": argument.kind} | ({} if value is None else {"value": value})
        tensor = self.call.tensor(argument)
        entry: dict[str, Any] = {"type": argument.role}
        if argument.role != "workspace":
            entry["index"] = argument.index
        elif tensor.is_zeroed:
            entry["zeroed"] = True
        if (
            argument.role == "workspace"
            or self.carriers[argument.role][argument.index]
            or argument.dims != tensor.dims
            or (argument.role == "input" and len(tensor.dims) != self.ranks[argument.index])
        ):
            entry |= {"dtype": tensor.dtype.name, "dims": list(map(self.expression, argument.dims))}
        return entry | ({"object": True} if argument.as_object else {})

    def config(self) -> dict[str, Any]:
        checks = [
            {
                "actual": self.expression(check.actual),
                "expected": self.expression(check.expected),
                "subject": check.subject,
                "reason": check.reason,
            }
            for check in self.call.checks
        ]
        return {
            "checks": [check for check in checks if check["actual"] != check["expected"]],
            "workspace_bytes": self.expression(self.call.allocates),
            "arguments": list(map(self.argument, self.call.arguments)),
        }

    def table(self, table: Table) -> dict[str, Any]:
        carriers = self.carriers["input"], self.carriers["output"]
        return {
            "sizes": [{"name": name, "value": self.expression(size)} for name, size in table.sizes],
            "configs": [
                {"name": each.name, "variant": each.variant}
                | _Writer(each.call, self.ranks, *carriers).config()
                for each in table.configs
            ],
            "rows": [
                {"config": row.config}
                | ({"ranges": row.ranges} if row.ranges else {})
                | ({} if row.when == 1 else {"when": self.expression(row.when)})
                for row in table.rows
            ],
        }


def _version(call: Call, engine_id: str) -> int:
    calls = [each.call for each in call.table.configs] if call.table else [call]
    scalars = [a for each in calls for a in each.arguments if isinstance(a, ScalarArgument)]
    is_computed = (a.kind == "float" and not isinstance(a.value, float) for a in scalars)
    is_zeroed = (each.is_zeroed for each in (*call.outputs, *call.workspaces))  # as counts are
    if any(is_zeroed) or any(is_computed) or any(each.kind == "floats" for each in scalars):
        return VERSION
    return 2 if call.table or engine_id else 1


def shape_spec(
    call: Call,
    ranks: Sequence[int],
    inputs: Carriers | None = None,
    outputs: Carriers | None = None,
    engine_id: str = "",
    may_alias: bool = True,
) -> str:
    """Returns a call's contract.

    `ranks` are the inputs' true ones. A tensor with no carrier travels as what it is. Unless
    `may_alias`, an output that updates an input starts as a copy of it.
    """
    inputs = inputs or [None] * len(call.inputs)
    outputs = outputs or [None] * len(call.outputs)
    writer = _Writer(call, ranks, inputs, outputs)
    results = list(map(writer.output, call.outputs, outputs))
    copied = [] if may_alias else [each for each in results if "updates" in each]
    for each in copied:
        each["aliased"] = False
    spec = {
        "version": VERSION if copied else _version(call, engine_id),
        **({"engine": engine_id} if engine_id else {}),
        "num_inputs": len(inputs),
        "num_outputs": len(outputs),
        "inputs": [
            {"dtype": (INT32 if carrier else tensor.dtype).name}
            for tensor, carrier in zip(call.inputs, inputs, strict=True)
        ],
        "outputs": results,
    }
    spec |= {"table": writer.table(call.table)} if call.table else writer.config()
    return json.dumps(spec, separators=(",", ":"), ensure_ascii=False)
