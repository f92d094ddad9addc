"""Splits a nest of dicts, lists, JSON values and tensors into tensors and a small JSON outline.

An outline keeps dicts and single values as they are. Everything else is a list that starts with
its kind:

    ["tensor", name]
    ["list", outlines]
    ["values", values]          single values only
    ["numbers", name]           floats or integers, held in a tensor
    ["texts", distinct, order]  strings, each held once
    ["lists", lengths, joined]  lists, held end to end
    ["dicts", tables, order]    dicts, held by column in one table for each set of keys
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unswayed.errors import UnswayedError
from unswayed.runs.tensor_file import CODES, StoredTensor

LONG = 64
"""Lists of this length are bulk data."""
SINGLE = (str, int, float, bool, type(None))

Tensors = dict[str, Tensor | StoredTensor]


def pack(node: Any, name: str, tensors: Tensors) -> Any:
    """Gives the outline of `node`, and adds its tensors to `tensors`, named after their paths."""
    if isinstance(node, Tensor | StoredTensor) and node.dtype in CODES:
        return ["tensor", _add(node, name, tensors)]
    if isinstance(node, dict):
        return {key: pack(value, f"{name}/{key}", tensors) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return _pack_list(node, name, tensors)
    node = node.item() if isinstance(node, np.generic) else node
    if not isinstance(node, SINGLE):
        raise UnswayedError(
            f"cannot save {name}, which is of type {getattr(node, 'dtype', type(node).__name__)}. "
            "A method's memory may hold numbers, text, lists and dicts. For an array, register a "
            "buffer."
        )
    return node


def unpack(
    outline: Any,
    tensors: Mapping[str, StoredTensor],
    take: Callable[[StoredTensor], Any] = StoredTensor.read,
) -> Any:
    """The nest that was packed, with lists for its tuples. `take` gives each of its tensors."""

    def walk(node: Any) -> Any:
        match node:
            case dict():
                return {key: walk(value) for key, value in node.items()}
            case ["tensor", name]:
                return take(tensors[name])
            case ["list", outlines]:
                return list(map(walk, outlines))
            case ["values", values]:
                return list(values)
            case ["numbers", name]:
                return tensors[name].read().tolist()
            case ["texts", distinct, order]:
                return [distinct[i] for i in walk(order)]
            case ["lists", lengths, joined]:
                items = iter(walk(joined))
                return [list(islice(items, length)) for length in walk(lengths)]
            case ["dicts", tables, order]:
                rows = [zip(*walk(table).values(), strict=True) for table in tables]
                return [dict(zip(tables[i], next(rows[i], ()), strict=True)) for i in walk(order)]
        return node

    return walk(outline)


def _pack_list(values: Sequence[Any], name: str, tensors: Tensors) -> Any:
    kinds = set(map(type, values))
    if len(values) >= LONG:
        if kinds in ({float}, {int}):
            with suppress(OverflowError):  # Integers beyond 64 bits stay in the outline.
                numbers = np.array(values, np.float64 if float in kinds else np.int64)
                return ["numbers", _add(torch.from_numpy(numbers), name, tensors)]
        if kinds == {str}:
            return ["texts", *_numbered(values, name, tensors)]
        if kinds <= {list, tuple}:
            lengths = _pack_list(list(map(len, values)), f"{name}/lengths", tensors)
            return ["lists", lengths, _pack_list(list(chain.from_iterable(values)), name, tensors)]
        if kinds == {dict}:
            return _pack_dicts(values, name, tensors)
    if kinds.issubset(SINGLE):
        return ["values", values]
    return ["list", [pack(value, f"{name}/{index}", tensors) for index, value in enumerate(values)]]


def _pack_dicts(rows: Sequence[dict[Any, Any]], name: str, tensors: Tensors) -> Any:
    keys_of_rows = list(map(tuple, rows))
    distinct, order = _numbered(keys_of_rows, f"{name}/order", tensors)
    groups: dict[tuple[Any, ...], list[dict[Any, Any]]] = {keys: [] for keys in distinct}
    for keys, row in zip(keys_of_rows, rows, strict=True):
        groups[keys].append(row)
    tables = [
        pack({key: [row[key] for row in group] for key in keys}, f"{name}/{number}", tensors)
        for number, (keys, group) in enumerate(groups.items())
    ]
    return ["dicts", tables, order]


def _numbered(values: Sequence[Any], name: str, tensors: Tensors) -> tuple[list[Any], Any]:
    """The distinct values, and the outline of each value's place among them."""
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return list(places), _pack_list([places[value] for value in values], name, tensors)


def _add(tensor: Tensor | StoredTensor, name: str, tensors: Tensors) -> str:
    while name in tensors:  # A key may itself hold a slash.
        name += "'"
    tensors[name] = tensor
    return name
