"""Small matrix products, computed one panel at a time so that the results stay in registers."""

# Warp's kernel language is Python only in syntax.
# mypy: ignore-errors

from functools import cache

import warp as wp

from unswayed.nn.winograd.memory import LANES, Address, at, load, load_number, store

ROWS, GROUPS = 4, 2
COLUMNS = GROUPS * LANES
Panel = wp.types.matrix((ROWS * GROUPS, LANES), wp.float32)


@cache
def accumulating(row_step: int, depth_step: int, width: int):
    """Returns a function that adds `a @ b` to a panel. The steps are `a`'s, and the width `b`'s."""

    @wp.func(inline=True)
    def accumulate(start: Panel, a: Address, b: Address, depth: int):
        total, k = Panel(), int(0)
        total = start
        while k < depth:
            column, row = at(a, k * depth_step), at(b, k * width)
            for i in range(ROWS):
                scale = load_number(column, i * row_step)
                for g in range(GROUPS):
                    total[i * GROUPS + g] = total[i * GROUPS + g] + scale * load(row, g * LANES)
            k += 1
        return total

    return accumulate


@wp.func(inline=True)
def store_panel(out: Address, width: int, panel: Panel, add: bool):
    for i in range(ROWS):
        for g in range(GROUPS):
            value = panel[i * GROUPS + g]
            if add:
                value += load(out, i * width + g * LANES)
            store(out, i * width + g * LANES, value)


@cache
def multiplying(row_step: int, depth_step: int, width: int, add: bool):
    """Returns a function that stores or adds `a @ b`, with its rows rounded up to whole panels."""
    accumulate = accumulating(row_step, depth_step, width)

    @wp.func(inline=True)
    def multiply(a: Address, b: Address, rows: int, depth: int, out: Address):
        i = int(0)
        while i < rows:
            j = int(0)
            while j < width:
                panel = accumulate(Panel(), at(a, i * row_step), at(b, j), depth)
                store_panel(at(out, i * width + j), width, panel, add)
                j += COLUMNS
            i += ROWS

    return multiply
