"""Makes one call of a function or module, with its backward pass if that is asked for, and names what it gave."""

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from kernelsweep.harness.functions.arguments import named_leaves
from kernelsweep.harness.functions.libraries import NumPyLibrary, TorchLibrary, seed_generators
from kernelsweep.harness.functions.loading import CannotMeasure, Function, Keywords, blaming
from kernelsweep.harness.functions.nested_values import leaves, map_leaves
from kernelsweep.harness.python.arrays import Array

# The shape and type of each output that a gradient flows back from.
OutputTypes = dict[str, tuple[tuple[int, ...], Any]]

_CONSTRUCTOR_SEED = 0


class Subject(NamedTuple):
    """What the settings say to measure."""

    call: Function
    inputs: Function | None = None
    reference: Function | None = None
    init: Function | None = None
    mutates: Sequence[int] = ()
    # `both` passes, or `only` the backward one.
    backward: str | None = None
    rtol: float | None = None
    atol: float | None = None


class Returned(NamedTuple):
    """What one call gave."""

    result: Any
    # By name, such as `gradient of argument 0`. None where no output depends on that tensor.
    gradients: Mapping[str, Array] = {}


class Callee:
    """A function, or an instance of a class, that is ready to be called on the cell's device."""

    def __init__(
        self, function: Function, subject: Subject, params: Mapping[str, Any], library: NumPyLibrary, dtype: Any = None
    ) -> None:
        """`dtype` is the type for a module's weights, if not their own."""
        self._subject, self._params, self._library = subject, params, library
        self._torch: Any = library.module if isinstance(library, TorchLibrary) else None
        if subject.backward and not self._torch:
            raise CannotMeasure("a backward pass needs PyTorch tensors")
        is_a_class = isinstance(function, type)
        function = self._construct(function) if is_a_class else function
        self._module: Any = None
        if self._torch and isinstance(function, self._torch.nn.Module):
            self._module = function if is_a_class else copy.deepcopy(function)
            function = self._module.to("cuda" if library.on_gpu else "cpu", *filter(None, [dtype]))
        self._function = function
        self._keywords = Keywords(function if self._module is None else self._module.forward)
        self.weights: dict[str, Array] = {} if self._module is None else dict(self._module.named_parameters())
        buffers = [] if self._module is None else self._module.buffers()
        self._buffers = [(each, each.clone()) for each in buffers if library.is_own(each)]
        state = [*self.weights.values(), *(each for each, _ in self._buffers)]
        self.state_bytes = sum(each.numel() * each.element_size() for each in state if library.is_own(each))

    def _construct(self, kind: Function) -> Function:
        init, arguments = self._subject.init, list[Any]()
        seed_generators(_CONSTRUCTOR_SEED, self._library.on_gpu, self._library)
        if init:
            with blaming("the init function"):
                arguments = init(**Keywords(init).values(self._params))
            if not isinstance(arguments, list | tuple):
                raise CannotMeasure(f"init must return a tuple or a list, and not {type(arguments).__name__}")
        arguments = [map_leaves(self._library.to_device, each) for each in arguments]
        with blaming(f"the constructor of {kind.__name__}"):
            instance: Function = kind(*arguments, **Keywords(kind).values(self._params, len(arguments)))
        return instance

    def forward(self, arguments: list[Any], seed: int) -> tuple[Callable[[], Any], dict[str, Array]]:
        """Sets up a forward pass. Returns the function that makes it, and the tensors that get gradients."""
        differentiated: dict[str, Array] = {}
        if torch := self._torch:
            tensors = {name: leaf for name, leaf in named_leaves(arguments) if isinstance(leaf, torch.Tensor)}
            marked = {name: tensor for name, tensor in tensors.items() if tensor.requires_grad}
            torch.set_grad_enabled(False)
            # Every call starts from the same state, however many the reference has missed.
            for buffer, initial in self._buffers:
                buffer.copy_(initial)
            torch.set_grad_enabled(bool(self._subject.backward or marked))
            if self._subject.backward:
                floats = {name: each for name, each in tensors.items() if self._library.kind_of(each.dtype) in "fc"}
                differentiated = {name: tensor.requires_grad_() for name, tensor in (marked or floats).items()}
                differentiated |= {name: weight for name, weight in self.weights.items() if weight.requires_grad}
                for position in self._subject.mutates:
                    # Autograd forbids writing to a leaf.
                    arguments[position] = map_leaves(_clone_if_tracked, arguments[position])
        seed_generators(seed, self._library.on_gpu, self._library)
        keywords = self._keywords.values(self._params, len(arguments))
        return partial(self._function, *arguments, **keywords), differentiated

    def output_types(self, result: Any) -> OutputTypes:
        return {name: (tuple(output.shape), output.dtype) for name, output in _tracked_outputs(result)}

    def upstream(self, types: OutputTypes, seed: int) -> dict[str, Array]:
        """Random gradients for these outputs. A constant one would hide most mistakes."""
        torch, generator = self._torch, _generator(self._library.on_gpu).manual_seed(seed)
        return {
            name: torch.randn(shape, dtype=dtype, generator=generator, device=generator.device)
            for name, (shape, dtype) in types.items()
        }

    def backward(self, result: Any, differentiated: dict[str, Array], upstream: dict[str, Array]) -> Returned:
        outputs = [(output, upstream.get(name)) for name, output in _tracked_outputs(result)]
        pairs = [(output, given) for output, given in outputs if given is not None and given.shape == output.shape]
        gradients = [None] * len(differentiated)
        if pairs and differentiated:
            roots, given = zip(*pairs, strict=True)
            gradients = self._torch.autograd.grad(roots, [*differentiated.values()], given, allow_unused=True)
        return Returned(result, {f"gradient of {n}": each for n, each in zip(differentiated, gradients, strict=True)})


def _tracked_outputs(result: Any) -> list[tuple[str, Array]]:
    return [(name, leaf) for name, leaf in leaves(result, "output") if getattr(leaf, "requires_grad", False)]


def _clone_if_tracked(leaf: Any) -> Any:
    return leaf.clone() if getattr(leaf, "requires_grad", False) else leaf


@cache
def _generator(on_gpu: bool) -> Any:
    return sys.modules["torch"].Generator("cuda" if on_gpu else "cpu")
