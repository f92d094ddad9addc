"""The forward and the backward pass of a 3x3 max-pool of stride 2 and padding 1, on one sample.

For each pooled number, a byte records which of its window's nine pixels won: the first, in a tie.
"""

# Warp's kernel language is Python only in syntax.
# mypy: ignore-errors

from functools import cache

import warp as wp

from unswayed.nn.winograd.memory import (
    COUNTING,
    HALF_DONE,
    LANES,
    LOWEST,
    ZEROS,
    Address,
    V,
    accessors,
    at,
    larger,
    load,
    store,
    where_above,
)

Winners = wp.types.vector(LANES, wp.uint8)
Window = wp.types.vector(9, Address)
_load_winners, _store_winners = accessors(Winners)


@wp.func(inline=True)
def halved(length: int):
    return (length + 1) // 2


@wp.func(inline=True)
def _place(index: int, scratch: Address):
    """Loads `index` as a vector. Given a constant, the compiler would work a byte at a time."""
    return load(scratch, COUNTING + index * LANES)


@wp.func(inline=True)
def _best_of_three(a: V, b: V, c: V, place_a: V, place_b: V, place_c: V):
    best, place = larger(a, b), where_above(b, a, place_b, place_a)
    return larger(best, c), where_above(c, best, place_c, place)


@wp.func(inline=True)
def _best_in_row(window: Window, first: int, channel: int, scratch: Address):
    best, place = _best_of_three(
        load(window[first], channel), load(window[first + 1], channel),
        load(window[first + 2], channel),
        _place(first, scratch), _place(first + 1, scratch), _place(first + 2, scratch),
    )  # fmt: skip
    return best, place


@wp.func(inline=True)
def _share(upstream: V, winners: V, index: int, scratch: Address):
    share, place = V(), _place(index, scratch)
    for lane in range(LANES):
        share[lane] = wp.where(winners[lane] == place[lane], upstream[lane], 0.0)
    return share


@cache
def pooling(channels: int):
    """Returns the forward and the backward function. Both take the size before pooling."""

    @wp.func(inline=False)
    def pool(
        maps: Address, height: int, width: int, winners: Address, out: Address, scratch: Address
    ):
        lowest, done = at(scratch, LOWEST), int(0)
        for y in range(0, height, 2):
            x = int(0)
            while x < width:
                centre, window = at(maps, (y * width + x) * channels), Window()
                for i in range(3):
                    row = at(centre, (i - 1) * width * channels)
                    if (i == 0 and y == 0) or (i == 2 and y + 1 == height):
                        row = at(lowest, channels)
                    window[3 * i] = wp.where(x > 0, at(row, -channels), lowest)
                    window[3 * i + 1] = row
                    window[3 * i + 2] = wp.where(x + 1 < width, at(row, channels), lowest)
                c = int(0)
                while c < channels:
                    top, in_top = _best_in_row(window, 0, c, scratch)
                    middle, in_middle = _best_in_row(window, 3, c, scratch)
                    bottom, in_bottom = _best_in_row(window, 6, c, scratch)
                    best, place = _best_of_three(top, middle, bottom, in_top, in_middle, in_bottom)
                    store(out, done + c, best)
                    _store_winners(winners + Address(done + c), 0, Winners(place))
                    c += LANES
                done += channels
                x += 2

    @wp.func(inline=False)
    def unpool(
        upstream: Address, height: int, width: int, winners: Address, out: Address, scratch: Address
    ):
        """Each 2x2 square of pixels collects from the four windows that overlap it."""
        zeros, spare, done = at(scratch, ZEROS), at(scratch, HALF_DONE), int(0)
        for y in range(0, height, 2):
            x = int(0)
            while x < width:
                sources, records, targets = Window(), Window(), Window()
                for i in range(2):
                    for j in range(2):
                        offset = done + (i * halved(width) + j) * channels
                        exists = y + 2 * i < height and x + 2 * j < width
                        sources[2 * i + j] = wp.where(exists, at(upstream, offset), zeros)
                        records[2 * i + j] = wp.where(exists, winners + Address(offset), zeros)
                        pixel = at(out, ((y + i) * width + x + j) * channels)
                        targets[2 * i + j] = wp.where(
                            y + i < height and x + j < width, pixel, spare
                        )
                c = int(0)
                while c < channels:
                    own, own_won = _window(sources[0], records[0], c)
                    right, right_won = _window(sources[1], records[1], c)
                    below, below_won = _window(sources[2], records[2], c)
                    far, far_won = _window(sources[3], records[3], c)
                    corner = _share(own, own_won, 8, scratch) + _share(right, right_won, 6, scratch)
                    corner += _share(below, below_won, 2, scratch) + _share(
                        far, far_won, 0, scratch
                    )
                    store(targets[0], c, _share(own, own_won, 4, scratch))
                    store(
                        targets[1],
                        c,
                        _share(own, own_won, 5, scratch) + _share(right, right_won, 3, scratch),
                    )
                    store(
                        targets[2],
                        c,
                        _share(own, own_won, 7, scratch) + _share(below, below_won, 1, scratch),
                    )
                    store(targets[3], c, corner)
                    c += LANES
                done += channels
                x += 2

    return pool, unpool


@wp.func(inline=True)
def _window(upstream: Address, winners: Address, channel: int):
    return load(upstream, channel), V(_load_winners(winners + Address(channel), 0))
