"""The lines that follow a plain kernel's source: they instantiate it, and check its parameters."""

import re
from collections.abc import Sequence
from pathlib import Path

from trtmc._base.dtypes import DType
from trtmc._signature.search import Config
from trtmc.compile.launch_plan import Planner, kernel_for
from trtmc.compile.parameters import Field, Parameter, Types, layout_of
from trtmc.compile.sources import Source, declared_kernels
from trtmc.errors import CompileError

# Each type in CUDA C++, with its header. The others are bytes.
_TYPES = {
    "float32": ("float", None),
    "float16": ("__half", "cuda_fp16.h"),
    "bfloat16": ("__nv_bfloat16", "cuda_bf16.h"),
    "float8_e4m3fn": ("__nv_fp8_e4m3", "cuda_fp8.h"),
    "float8_e5m2": ("__nv_fp8_e5m2", "cuda_fp8.h"),
    "int64": ("int64_t", "stdint.h"),
    "int32": ("int", None),
    "int8": ("signed char", None),
    "bool": ("bool", None),
}
_IN_TORCH = {"float16": "c10::Half", "bfloat16": "c10::BFloat16"}
_BYTES = ("unsigned char", None)
_ELEMENTS = ("float16", "bfloat16", "float32", "int32", "int64")
_LANES = {
    "float16": "half2",
    "bfloat16": "__nv_bfloat162",
    "float8_e4m3fn": "__nv_fp8_e4m3",
    "float8_e5m2": "__nv_fp8_e5m2",
}
_KINDS = {
    "pointer": ("kPointer", "a pointer"),
    "null": ("kPointer", "a pointer"),
    "int": ("kInteger", "an integer"),
    "bool": ("kInteger", "a bool"),
    "float": ("kFloat", "a float or a double"),
}
_KEYWORDS = (
    "bool|char|class|const|constexpr|decltype|double|enum|false|float|if|inline|int|line|long|"
    "namespace|noexcept|operator|return|sizeof|static|static_assert|struct|template|true|typename|"
    "using|void"
)
_MARK = "trtmc: "
_LAUNCH = "the launch of the kernel"


def kernel_expression(
    sources: Sequence[Source],
    kernel: str | None,
    types: Types,
    parts: Config,
    in_torch: bool = False,
) -> str:
    """Returns the C++ expression that names a kernel.

    Such as `scale<__half>`. A template takes the type variables, in order, unless told.
    """
    declared = declared_kernels(sources)
    if kernel is None:
        if len(declared) != 1:
            found = ", ".join(declared) or "none"
            raise CompileError(
                f"{sources[0].name} must have one __global__ function, or --kernel must name one; "
                f"found: {found}"
            )
        (kernel,) = declared
    kernel = kernel_for(kernel, types, parts)
    if not re.fullmatch(r"[A-Za-z_:][\w:]*(<[\w:<>, *+-]*>)?", kernel, re.ASCII):
        raise CompileError(
            f"{kernel!r} is no kernel's name; write one like scale or ns::scale<T, 4>"
        )
    name, bracket, arguments = kernel.partition("<")
    inside = [each for each in declared if each.endswith(f"::{name}")]
    name = inside[0] if name not in declared and len(inside) == 1 else name
    if not bracket and declared.get(name):
        bracket, arguments = "<", f"{', '.join(types)}>"
    own = {variable: _TYPES.get(dtype.name, _BYTES)[0] for variable, dtype in types.items()}
    own |= {v: _IN_TORCH[t.name] for v, t in types.items() if in_torch and t.name in _IN_TORCH}
    own |= {part: kernel_for(f"{{{part}}}", {}, parts) for part in parts}
    return name + bracket + re.sub(r"\w+", lambda word: own.get(word[0], word[0]), arguments)


def _kind_of(field: Field) -> str:
    if field.source.kind in ("pointer", "null"):
        return "kPointer"
    return {"float": "kFloat", "bfloat": "kBfloat"}.get(field.number.kind, "kInteger")


def _by_value_assertions(index: int, parameter: Parameter, types: Types) -> list[tuple[str, str]]:
    layout, own = layout_of(parameter, types), f"K::type<{index}>"
    values = ", ".join(f"Value<{_kind_of(each)}, {each.number.size}>" for each in layout.fields)
    cause = f"the signature passes {parameter.name}"
    advice = "state a field's type as in int64(N), double(eps) or half(scale)"
    return [
        (
            f"sizeof({own}) == {layout.size}",
            f"parameter {index} must have {layout.size} bytes, as {cause}; {advice}",
        ),
        (
            f"Takes<{own}, {values}>::value",
            f"parameter {index} has other types than {cause}; {advice}",
        ),
    ]


def _assertions(index: int, parameter: Parameter, types: Types) -> list[tuple[str, str]]:
    if parameter.fields:
        return _by_value_assertions(index, parameter, types)
    kind, described = _KINDS[parameter.kind]
    start = f"parameter {index} must be {described}"
    cause = f", as the signature passes {parameter.name}"
    found = [(f"K::at<{index}>::kind == {kind}", start + cause)]
    if parameter.tensor:
        dtype = types.get(str(parameter.tensor.dtype), parameter.tensor.dtype)
        assert isinstance(dtype, DType)
        allowed = ["kAny", *([dtype.name] if dtype.name in _ELEMENTS else [])]
        allowed += ["int32"] if dtype.bits <= 8 else []  # packed into words
        condition = " || ".join(f"K::at<{index}>::element == {each}" for each in allowed)
        found.append((condition, f"{start} to {dtype}{cause}"))
    return found


def _doubts(index: int, planner: Planner, types: Types) -> list[tuple[str, str]]:
    """Returns what is unlikely of a parameter, and yet may be meant, with a warning for each."""
    if (tensor := planner.parameters[index].tensor) is None:
        return []
    found, start = [], f"parameter {index} points to"
    # Of several launches, one may only read what another has written.
    written = (
        ()
        if planner.is_one_of_several
        else (*planner.signature.outputs, *planner.signature.workspaces)
    )
    if tensor.name in (each.name for each in written):
        cause = f"the signature passes {tensor.name!r}, which it is to write"
        advice = "list the kernel's parameters in the signature's call(...)"
        found.append((f"K::at<{index}>::is_const", f"{start} const, but {cause}; {advice}"))
    dtype = types.get(str(tensor.dtype), tensor.dtype)
    assert isinstance(dtype, DType)
    for name, spelled in _LANES.items() if dtype.is_float else ():
        if name != dtype.name:
            cause = f"the signature passes {tensor.name!r}, which is {dtype}"
            found.append((f"K::at<{index}>::lanes == {name}", f"{start} {spelled}, but {cause}"))
    return found


def _warning_if(number: int, condition: str, message: str) -> list[str]:
    """C++ has no static warning, so this divides by zero, in a file that is named the message."""
    function = f"__device__ inline int doubt{number}() {{ return 1 / int(!({condition})); }}"
    return [f'#line 1 "{_MARK}{message}"', function]


def _prefixed(code: str) -> str:
    """Prefixes our names, to avoid a user's macro such as K. NVRTC has no push_macro."""
    names = rf'(//.*|".*")|\b(?!(?:{_KEYWORDS})\b|trtmc_)([A-Za-z]\w*)'
    return re.sub(names, lambda found: found[1] or f"trtmc_{found[2]}", code)


def epilogue(expression: str, planner: Planner, types: Types) -> list[Source]:
    headers = sorted({_TYPES.get(each.name, _BYTES)[1] or "" for each in types.values()} - {""})
    names = ", ".join(each.name for each in planner.parameters)
    count = f"K::count == {len(planner.parameters)}"
    instance = [
        *(f"#include <{each}>" for each in headers),
        f"using trtmc_kernel = decltype(&{expression});",
        "#ifndef __CUDACC_RTC__",
        f"void* trtmc_used() {{ return (void*)&{expression}; }}",
        "#endif",
    ]
    lines = ["namespace trtmc_checks {", "using K = Kernel<trtmc_kernel>;"]
    advice = "list the kernel's parameters in the signature's call(...)"
    lines.append(f'static_assert({count}, "{_MARK}its parameters are not {names}; {advice}");')
    for index, parameter in enumerate(planner.parameters):
        for condition, message in _assertions(index, parameter, types):
            lines.append(f'static_assert(!({count}) || {condition}, "{_MARK}{message}");')
    doubts = (each for i in range(len(planner.parameters)) for each in _doubts(i, planner, types))
    for number, (condition, message) in enumerate(doubts):
        lines += _warning_if(number, condition, message)
    checks = Path(__file__).with_name("parameter_checks.cuh").read_text()
    own = _prefixed("\n".join([checks, *lines, "}"]))
    return [Source(_LAUNCH, "\n".join([*instance, own]).encode())]


def mismatch_in(log: str) -> str | None:
    """Returns the cause, if the first error lies in the epilogue and not in the user's source."""
    first = re.search(r"^(.*)\(\d+\): (?:catastrophic )?error: (.*)", log, re.MULTILINE)
    if not first or first[1] != _LAUNCH:
        return None
    if failed := re.match(f'static assertion failed with "{_MARK}(.*)"', first[2]):
        return failed[1].replace("\\'", "'")
    return f"{first[2]}; name one __global__ function, with its template's arguments"


def split_doubts(log: str) -> tuple[list[str], str]:
    """Returns the epilogue's warnings, and the rest of a compiler's log."""
    # A diagnostic goes on in indented lines, and the log's first is followed by a general remark.
    own = re.compile(
        rf"^{_MARK}(.*)\(1\): warning.*(?:\n[ \t].*)*\s*(?:Remark: .*\s*)?", re.MULTILINE
    )
    return own.findall(log), own.sub("", log).strip()
