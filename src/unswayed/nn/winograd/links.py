"""The kernels for one link of a chain: an unpadded convolution and its ReLU."""

# Warp's kernel language is Python only in syntax.
# mypy: ignore-errors

from functools import cache

from unswayed.nn.winograd import CHANNELS
from unswayed.nn.winograd.launching import launcher
from unswayed.nn.winograd.layers import backward_layer, bias_gradient, forward_layer
from unswayed.nn.winograd.memory import Address, Size
from unswayed.nn.winograd.transforms import FIVES


@cache
def forward_link():
    convolve = forward_layer(FIVES, CHANNELS, CHANNELS, 0, relu_after=True)

    def forward(
        maps: Address, size: Size, filters: Address, bias: Address, out: Address, scratch: Address
    ):
        convolve(maps, size, filters, bias, Address(0), out, scratch)

    return launcher(forward)


@cache
def backward_link():
    """Returns the backward kernel. It takes and gives gradients from before the ReLUs."""
    convolve_back = backward_layer(FIVES, CHANNELS, CHANNELS, 0, relu_before=True)
    add_up = bias_gradient(CHANNELS)

    def backward(
        upstream: Address, maps: Address, size: Size, turned: Address, sums: Address,
        bias_sums: Address, out: Address, scratch: Address,
    ):  # fmt: skip
        add_up(upstream, size - Size(0, 2, 2), bias_sums)
        convolve_back(upstream, maps, size, turned, sums, out, scratch)

    return launcher(backward)
