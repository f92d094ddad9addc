"""The CPU's counterpart of a CUDA graph.

A small update spends much of its time in Python, autograd and views. A tape holds just the
operators that compute, bound to fixed memory, and running it gives the same bits.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

TENSOR_OPTIONS = ("dtype", "layout", "device", "pin_memory")

ARITHMETIC = ("add", "sub", "mul", "div")
DIRECT = (*ARITHMETIC, "addmm", "mm", "cat", "stack", "sum", "mean", "clamp", "tanh", "neg", "exp")
"""The commonest operators. Their functions in `torch` take less than half as long to call."""

Pool = defaultdict[int, list[UntypedStorage]]
"""Memory by size, for tapes that never run at the same time."""


class Call(NamedTuple):
    operator: OpOverload
    args: Any
    kwargs: Any
    made: Any
    """Its result, if that is new memory."""


class Recorder(TorchDispatchMode):
    """Notes the operators that run within it."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.data_dependent_output in func.tags:
            raise RuntimeError(f"{func} reads a tensor back, so this work cannot be replayed")
        result = func(*args, **(kwargs or {}))
        given = {_memory(tensor) for tensor in _tensors(args)}
        fresh = any(_memory(tensor) not in given for tensor in _tensors(result))
        writes = func._schema.is_mutable and torch.Tag.inplace_view not in func.tags
        if fresh or writes:
            # Aliases keep the shapes as they are now, and each address in use by one storage.
            parts = args, kwargs or {}, None if writes else result
            self.calls.append(Call(func, *tree_map_only(Tensor, Tensor.detach, parts)))
        return result

    def tape(self, result: Any, pool: Pool) -> tuple[Callable[[], None], Any]:
        """A function that repeats the calls, and where it then leaves `result`."""
        places = _lay_out(self.calls, result, pool)

        def moved(tensor: Tensor) -> Tensor:
            if (place := places.get(_memory(tensor))) is None:
                return tensor
            layout = tensor.storage_offset(), tensor.shape, tensor.stride()
            return tensor.new_empty(0).set_(place, *layout)

        steps = [
            _bind(call.operator, *tree_map_only(Tensor, moved, tuple(call[1:])))
            for call in self.calls
            if "empty" not in call.operator.name()
        ]

        @torch.inference_mode()
        def replay() -> None:
            for step in steps:
                step()

        return replay, tree_map_only(Tensor, moved, result)


def _lay_out(calls: list[Call], result: Any, pool: Pool) -> dict[int, UntypedStorage]:
    """Gives each new tensor the memory that was freed last, which is still in the cache."""
    last_use = {
        _memory(tensor): index
        for index, used in enumerate([*calls, result])
        for tensor in _tensors(used)
    }
    free = defaultdict(list, {size: storages[::-1] for size, storages in pool.items()})
    places: dict[int, UntypedStorage] = {}
    for index, call in enumerate(calls):
        for tensor in _tensors(call.made):
            size = tensor.untyped_storage().nbytes()
            if not free[size]:
                pool[size].append(UntypedStorage(size))
                free[size].append(pool[size][-1])
            places[_memory(tensor)] = free[size].pop()
        for memory in dict.fromkeys(map(_memory, _tensors(call))):
            if memory in places and last_use[memory] == index:
                free[places[memory].nbytes()].append(places[memory])
    return places


def _bind(operator: OpOverload, args: Any, kwargs: Any, made: Any) -> Callable[[], object]:
    """The call, with its result going to `made`."""
    if made is None:
        return partial(operator, *args, **kwargs)
    if operator in (torch.ops.aten.clone.default, torch.ops.aten._to_copy.default):
        return partial(made.copy_, args[0])
    name, _, overload = operator.__name__.partition(".")
    if name in ARITHMETIC and overload == "Tensor" and made.dtype == torch.float32:
        # A number would be made into a tensor at every call.
        args = [x if isinstance(x, Tensor) else made.new_tensor(x) for x in args]
    outputs = made if isinstance(made, tuple) else (made,)
    writing = _writing_form(operator)
    if writing and not any(output is None for output in outputs):
        if name in DIRECT:
            return partial(getattr(torch, name), *args, **kwargs, out=made)
        names = [argument.name for argument in writing._schema.arguments]
        kept = {key: value for key, value in kwargs.items() if key in names}
        kept |= dict(zip(names[-len(outputs) :], outputs, strict=True))
        return partial(writing, *args, **kept)

    if isinstance(made, Tensor):
        return lambda: made.copy_(operator(*args, **kwargs))
    return lambda: [
        place.copy_(value)
        for place, value in zip(made, operator(*args, **kwargs), strict=True)
        if place is not None
    ]


@cache
def _writing_form(operator: OpOverload) -> OpOverload | None:
    """The overload that takes the same inputs and an `out`, unless it would only copy there."""

    def inputs(overload: OpOverload) -> list[tuple[str, str]]:
        arguments = (a for a in overload._schema.arguments if not a.is_out)
        return [(a.name, str(a.type)) for a in arguments if a.name not in TENSOR_OPTIONS]

    packet = operator.overloadpacket
    for overload in (getattr(packet, name) for name in packet.overloads()):
        writes = any(argument.is_out for argument in overload._schema.arguments)
        native = torch.Tag.generated not in overload.tags
        if writes and native and inputs(overload) == inputs(operator):
            return overload
    return None


def _tensors(nest: Any) -> Iterator[Tensor]:
    return (leaf for leaf in tree_leaves(nest) if isinstance(leaf, Tensor))


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
