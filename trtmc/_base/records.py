"""Makes dataclasses from JSON, and checks each value against its annotation."""

import dataclasses
import json
import types
import typing
from typing import Any, TypeVar

_Record = TypeVar("_Record")


def _checked(kind: Any, value: Any, where: str) -> Any:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        if value is None and type(None) in parts:
            return None
        listed = [part for part in parts if typing.get_origin(part) is list]
        return _checked(listed[0] if listed and isinstance(value, list) else parts[0], value, where)
    if origin is list and isinstance(value, list):
        return [_checked(parts[0], item, f"{where}[{i}]") for i, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: _checked(parts[1], item, f"{where}[{key!r}]") for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return from_record(kind, value, f"{where}.")
    if kind is Any or type(value) is kind or (kind, type(value)) == (float, int):
        return value
    raise ValueError(f"{where} cannot be {value!r:.80}")


def from_record(kind: type[_Record], record: dict[str, Any], prefix: str = "") -> _Record:
    """Makes a dataclass from a dict. It ignores unknown keys, and defaults fill absent ones."""
    hints = typing.get_type_hints(kind)
    values = {}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if field.name in record:
            values[field.name] = _checked(
                hints[field.name], record[field.name], prefix + field.name
            )
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise ValueError(f"{prefix}{field.name} is missing")
    return kind(**values)


class OtherFormatError(ValueError):
    """The data is JSON, but not of the format that was asked for."""


class OtherVersionError(ValueError):
    """The data has another version of its format. The message follows the file's name."""


@dataclasses.dataclass(frozen=True)
class JsonFormat:
    """A stored format: one JSON object, whose keys `format` and `version` say what it is.

    It reads every version up to its own, so a later one may only add optional keys.
    """

    name: str
    version: int
    max_bytes: int

    @property
    def header(self) -> dict[str, Any]:
        return {"format": self.name, "version": self.version}

    def check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise ValueError(f"it has over {self.max_bytes} bytes")

    def read(self, kind: type[_Record], data: bytes | memoryview) -> _Record:
        """Returns the data as a dataclass. Raises ValueError, or one of the two above, if not."""
        self.check_size(len(data))
        try:
            record = json.loads(bytes(data))
        except RecursionError as error:
            raise ValueError(str(error)) from None
        if not isinstance(record, dict) or record.get("format") != self.name:
            raise OtherFormatError(f"it is no {self.name}")
        if record.get("version") not in range(1, self.version + 1):
            raise OtherVersionError(
                f"has format version {record.get('version')!r:.20}, but this trtmc reads "
                f"{self.version}; upgrade trtmc"
            )
        return from_record(kind, record)
