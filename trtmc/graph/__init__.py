"""Finds parts of a network, replaces them with kernels, and checks that nothing changed.

Each function reads the whole network. For many calls on a large one, make one Graph.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from trtmc.byok.kernel import Kernel
from trtmc.graph.editor import Graph
from trtmc.graph.matching import Match
from trtmc.graph.patterns import PATTERNS
from trtmc.graph.proposals import Proposal
from trtmc.graph.swaps import Swap
from trtmc.graph.verification import Measurement, Verification, verify

__all__ = [
    "PATTERNS",
    "Graph",
    "Match",
    "Measurement",
    "Proposal",
    "Swap",
    "Verification",
    "find",
    "layer",
    "layers",
    "replace",
    "replace_all",
    "verify",
]


def layers(network: Any, name: str | None = None, *, type: Any = None) -> list[Any]:
    """Lists layers, but for those that were replaced.

    Args:
        network: A TensorRT `INetworkDefinition`.
        name: A name or a glob. By default, any.
        type: A `LayerType` or its name. By default, any.

    Returns:
        The layers, each as its own class, such as `IElementWiseLayer`.

    Raises:
        GraphError: If `type` is no type of layer.
    """
    return Graph(network).layers(name, type=type)


def layer(network: Any, name: str) -> Any:
    """Finds the one layer with a name.

    Args:
        network: A TensorRT `INetworkDefinition`.
        name: A name or a glob.

    Returns:
        The layer, as its own class.

    Raises:
        GraphError: If there is none, or more than one.
    """
    return Graph(network).layer(name)


def find(network: Any, pattern: str, *, shared: bool = False) -> list[Match]:
    """Finds every instance of a pattern.

    Args:
        network: A TensorRT `INetworkDefinition`.
        pattern: The name of a ready-made pattern, a formula, or tensors by their names.
        shared: Whether to accept an instance with layers that others read too.

    Returns:
        At least one match, in the network's order. No two have the same layer.

    Raises:
        GraphError: If the pattern is malformed, or has no instance. The message names the nearest
            miss.
    """
    return Graph(network).find(pattern, shared=shared)


def replace(
    network: Any,
    *,
    inputs: Sequence[Any] | Mapping[str, Any],
    outputs: Sequence[Any],
    kernel: Kernel,
    scalars: Mapping[str, Any] | None = None,
    cast: bool = False,
    shared: bool = False,
    instead_of: Sequence[Any] = (),
) -> Swap:
    """Puts a kernel in place of the layers between some tensors and others.

    Every reader outside the region is rewired, and an output of the network keeps its name and
    type.

    Args:
        network: A TensorRT `INetworkDefinition`.
        inputs: The kernel's inputs, in order or by name: tensors, or arrays that become constants.
        outputs: The tensor that each of the kernel's outputs replaces, or None for one that is not
            needed.
        kernel: From `trtmc.load_kernel`.
        scalars: The kernel's scalar arguments, by name.
        cast: Whether to insert the casts that the kernel needs.
        shared: Whether to accept a region with layers that others read too. Those stay in place.
        instead_of: Tensors that the region starts from, and that the kernel gets in another form,
            as from a further output of the kernel before. `verify` cannot compare such a swap with
            its layers.

    Returns:
        What was replaced, and the new tensors.

    Raises:
        GraphError: If the region reads a tensor that is no input, or an inner tensor is read
            outside it.
        SignatureError: If the tensors or the scalars do not fit the kernel.
    """
    return Graph(network).replace(
        inputs=inputs,
        outputs=outputs,
        kernel=kernel,
        scalars=scalars,
        cast=cast,
        shared=shared,
        instead_of=instead_of,
    )


def replace_all(
    network: Any,
    pattern: str,
    kernel: Kernel,
    *,
    scalars: Mapping[str, Any] | None = None,
    cast: bool = False,
    shared: bool = False,
) -> list[Swap]:
    """Puts a kernel in place of every instance of a pattern, or of none if one does not fit.

    Args:
        network: A TensorRT `INetworkDefinition`.
        pattern: As for `find`. Each of its inputs goes to the kernel's of that name, and the
            others in order.
        kernel: From `trtmc.load_kernel`.
        scalars: The kernel's scalar arguments, by name.
        cast: Whether to insert the casts that the kernel needs.
        shared: Whether to accept a region with layers that others read too. Those stay in place.

    Returns:
        A swap for each instance.

    Raises:
        GraphError: If there is no instance, or the kernel's outputs do not fit one.
        SignatureError: If an instance's inputs do not fit the kernel.
    """
    return Graph(network).replace_all(pattern, kernel, scalars=scalars, cast=cast, shared=shared)
