"""A network that is being searched and changed."""

import difflib
import fnmatch
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from trtmc._base.samples import MakeInput
from trtmc._check.checker import checked_tolerance
from trtmc._tensorrt.onnx_graft import GRAFT_PREFIX
from trtmc._tensorrt.profiles import ShapeRange
from trtmc._tensorrt.tracked_network import track
from trtmc.autotune import Tuner
from trtmc.byok.kernel import Kernel
from trtmc.errors import GraphError
from trtmc.graph.attention.replacing import replace_attentions
from trtmc.graph.changes import measure_changes
from trtmc.graph.matching import Match, find_matches, list_matches, require_attentions
from trtmc.graph.patterns import ATTENTION
from trtmc.graph.proposals import Proposal, check_fits, measure_proposals
from trtmc.graph.swap_requests import swap_requests
from trtmc.graph.swaps import Swap, make_swaps, plan_swap
from trtmc.graph.verification import Verification
from trtmc.graph.view import NetworkView


class Graph:
    """A network that is being searched and changed. It reads the network once, for many calls.

    It follows added layers and its own changes. After any other rewiring, make a new one.

    Args:
        network: A TensorRT `INetworkDefinition`.

    Raises:
        TypeError: If that is no network.
    """

    def __init__(self, network: Any) -> None:
        self._view = NetworkView(track(network))

    def layers(self, name: str | None = None, *, type: Any = None) -> list[Any]:
        """Lists layers, but for those that were replaced.

        Args:
            name: A name or a glob. By default, any.
            type: A `LayerType` or its name. By default, any.

        Returns:
            The layers, each as its own class, such as `IElementWiseLayer`.

        Raises:
            GraphError: If `type` is no type of layer.
        """
        view = self._view
        view.catch_up()
        kind = None if type is None else str(getattr(type, "name", type)).upper()
        kinds = view.tensorrt.module.LayerType.__members__
        if kind is not None and kind not in kinds:
            raise GraphError(f"{type!r} is no type of layer; use one of {', '.join(kinds)}")
        named = ((node, node.layer.name) for node in view.nodes if node not in view.replaced)
        return [
            view.typed(node)
            for node, own in named
            if (name is None or own == name or fnmatch.fnmatchcase(own, name))
            and kind in (None, node.kind)
            and not own.startswith(GRAFT_PREFIX)
        ]

    def layer(self, name: str) -> Any:
        """Finds the one layer with a name.

        Args:
            name: A name or a glob.

        Returns:
            The layer, as its own class.

        Raises:
            GraphError: If there is none, or more than one.
        """
        found = self.layers(name)
        if len(found) == 1:
            return found[0]
        if found:
            names = ", ".join(each.name for each in found[:4])
            raise GraphError(f"{len(found)} layers are named {name!r}, such as {names}")
        near = difflib.get_close_matches(name, [each.name for each in self.layers()])
        raise GraphError(
            f"no layer is named {name!r}" + (f"; try {', '.join(near)}" if near else "")
        )

    def readers(self, tensor: Any) -> list[Any]:
        """Lists the layers that need a tensor's values.

        Args:
            tensor: An `ITensor` of the network.

        Returns:
            Its readers, but for those that were replaced or that read only its shape.
        """
        self._view.catch_up_wiring()
        return list(map(self._view.typed, self._view.readers(tensor)))

    def producer(self, tensor: Any) -> Any | None:
        """Finds the layer that makes a tensor.

        Args:
            tensor: An `ITensor` of the network.

        Returns:
            The layer, or None for an input of the network.
        """
        self._view.catch_up_wiring()
        node = self._view.producer(tensor)
        return None if node is None else self._view.typed(node)

    def is_constant(self, tensor: Any) -> bool:
        """Tells whether a tensor is computed from constants alone.

        Args:
            tensor: An `ITensor` of the network.

        Returns:
            True for a constant, and for what layers make of constants.
        """
        self._view.catch_up_wiring()
        return self._view.is_constant(tensor)

    def dtype(self, tensor: Any) -> str:
        """Tells a tensor's true type, which a weakly typed network or a carrier hides.

        Args:
            tensor: An `ITensor` of the network.

        Returns:
            The type's name, such as `"float16"`.

        Raises:
            ValueError: If the tensor has no valid shape.
        """
        self._view.catch_up_wiring()
        return self._view.operand(tensor).type.dtype.name

    def kernel_layers(self) -> list[Any]:
        """Lists the layers that call kernels.

        Returns:
            All but those that were replaced, in the order that they were added in.
        """
        view = self._view
        view.catch_up()
        nodes = (view.nodes[index] for index in view.notes.kernel_layers)
        return [view.typed(node) for node in nodes if node not in view.replaced]

    def values(self, tensor: Any) -> np.ndarray | None:
        """Reads a constant. A kernel can take a changed copy in its place.

        Args:
            tensor: An `ITensor` of the network.

        Returns:
            The array of a constant layer's output, if NumPy has its type. For any other tensor,
                None.
        """
        view = self._view
        view.catch_up()
        if (node := view.producer(tensor)) is None or node.kind != "CONSTANT":
            return None
        return view.weights(node)

    def find(self, pattern: str, *, shared: bool = False, missing_ok: bool = False) -> list[Match]:
        """Finds every instance of a pattern.

        Args:
            pattern: The name of a ready-made pattern, a formula, or tensors by their names.
            shared: Whether to accept an instance with layers that others read too.
            missing_ok: Whether to return an empty list where there is no instance.

        Returns:
            The matches, in the network's order. No two have the same layer.

        Raises:
            GraphError: If the pattern is malformed, or has no instance. The message names the
                nearest miss.
        """
        self._view.catch_up()
        return (list_matches if missing_ok else find_matches)(self._view, pattern, shared)

    def fits(self, proposals: Sequence[Proposal]) -> list[bool]:
        """Tells which swaps could be made. It needs no GPU.

        Args:
            proposals: The swaps.

        Returns:
            For each, whether its kernel's signature admits the min, opt and max shapes of the
                profiles that `EngineBuilder` was given.

        Raises:
            GraphError: If a tensor's shape does not follow from those of the network's inputs.
        """
        self._view.catch_up()
        return check_fits(self._view, proposals)

    def measure(
        self,
        proposals: Sequence[Proposal],
        *,
        profiles: Sequence[Mapping[str, ShapeRange]] | None = None,
        tolerance: float | None = None,
        make_input: MakeInput | None = None,
        optimization_level: int | None = None,
        tuner: Tuner | None = None,
    ) -> list[Verification | None]:
        """Verifies and times swaps without making them. It needs a GPU.

        Args:
            proposals: The swaps.
            profiles: The min, opt and max shapes of the dynamic inputs, for each optimization
                profile. By default, those given to `EngineBuilder`.
            tolerance: The largest error to accept. By default, a few units in the last place of the
                narrowest type.
            make_input: Given an input's name, shape and NumPy type, returns its values, or None for
                random ones.
            optimization_level: TensorRT's, for the engines that are compared.
            tuner: Tunes each kernel before it is timed. What its cache has is not timed again.

        Returns:
            A result for each proposal, which has a `failure` if the kernel is faulty. It is None
                where the kernel does not fit at some shape. Proposals that are alike share one.

        Raises:
            GraphError: If a tensor's shape does not follow from those of the network's inputs.
        """
        self._view.catch_up()
        settings = profiles, tolerance, make_input, optimization_level, tuner
        return measure_proposals(self._view, proposals, *settings)

    def measure_changes(
        self,
        changes: Sequence[Callable[[Any], object]],
        *,
        tolerance: float = 2**-4,
        optimization_level: int | None = None,
        tuner: Tuner | None = None,
    ) -> list[Verification | None]:
        """Times the network with each of several changes, beside the network as it is.

        Each change is undone. Where the first one's swaps repeat from block to block, only the
        first two blocks are built. It needs a GPU.

        Args:
            changes: Functions that take the network, and replace layers with `trtmc.graph`. The
                network is an `EngineBuilder`'s, with its profiles added.
            tolerance: The largest norm of the results' difference, over that of the unchanged one.
            optimization_level: TensorRT's, for the engines that are compared.
            tuner: Tunes the kernels. What its cache has is not timed again.

        Returns:
            A result for each change, by the shapes of the network's inputs, or None if it makes no
                swap. It has a `failure` if the changed network is wrong, or does not build. Changes
                that are alike share one.

        Raises:
            GraphError: If there is no profile, or an input's values are a shape.
        """
        tracked = self._view.tracked
        checked_tolerance(tolerance)
        try:
            return measure_changes(tracked, changes, tolerance, optimization_level, tuner)
        finally:
            self._view = NetworkView(tracked)

    def replace(
        self,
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
            inputs: The kernel's inputs, in order or by name: tensors, or arrays that become
                constants.
            outputs: The tensor that each of the kernel's outputs replaces, or None for one that is
                not needed.
            kernel: From `trtmc.load_kernel`.
            scalars: The kernel's scalar arguments, by name.
            cast: Whether to insert the casts that the kernel needs.
            shared: Whether to accept a region with layers that others read too. Those stay in
                place.
            instead_of: Tensors that the region starts from, and that the kernel gets in another
                form, as from a further output of the kernel before. `verify` cannot compare such a
                swap with its layers.

        Returns:
            What was replaced, and the new tensors.

        Raises:
            GraphError: If the region reads a tensor that is no input, or an inner tensor is read
                outside it.
            SignatureError: If the tensors or the scalars do not fit the kernel.
        """
        return self._swap(kernel, [(inputs, outputs, scalars or {})], cast, shared, instead_of)[0]

    def replace_all(
        self,
        pattern: str,
        kernel: Kernel,
        *,
        scalars: Mapping[str, Any] | None = None,
        cast: bool = False,
        shared: bool = False,
    ) -> list[Swap]:
        """Puts a kernel in place of every instance of a pattern, or of none if one does not fit.

        Args:
            pattern: As for `find`. Each of its inputs goes to the kernel's of that name, and the
                others in order.
            kernel: From `trtmc.load_kernel`.
            scalars: The kernel's scalar arguments, by name.
            cast: Whether to insert the casts that the kernel needs.
            shared: Whether to accept a region with layers that others read too. Those stay in
                place.

        Returns:
            A swap for each instance.

        Raises:
            GraphError: If there is no instance, or the kernel's outputs do not fit one.
            SignatureError: If an instance's inputs do not fit the kernel.
        """
        if not isinstance(kernel, Kernel):
            raise TypeError(f"kernel must come from trtmc.load_kernel, and not be {kernel!r}")
        if pattern == ATTENTION:
            self._view.catch_up()
            found = require_attentions(self._view, shared)
            return replace_attentions(self._view, found, kernel, scalars or {}, cast)
        self._view.catch_up()
        requests = swap_requests(self._view, pattern, kernel, scalars or {}, shared)
        return self._swap(kernel, requests, cast, shared)

    def _swap(
        self,
        kernel: Kernel,
        requests: Sequence[tuple[Any, Any, Any]],
        cast: bool,
        shared: bool,
        instead_of: Sequence[Any] = (),
    ) -> list[Swap]:
        view = self._view
        view.catch_up()
        view.read_types()
        plans = []
        for inputs, outputs, scalars in requests:
            for tensor in outputs if isinstance(outputs, Sequence) else ():
                if view.producer(tensor) in view.replaced:
                    raise GraphError(f"the layer that makes {tensor.name!r} is replaced already")
            plans.append(
                plan_swap(
                    view, kernel, view.current(inputs), outputs, scalars, cast, shared, instead_of
                )
            )
        return make_swaps(view, plans)
