"""Holds the CPU convolution kernels to torch's own layers."""

import copy
from contextlib import contextmanager

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn

from unswayed.nn.impala import Impala
from unswayed.nn.observations import Spec
from unswayed.nn.winograd import run_winograd, suits_winograd
from unswayed.nn.winograd.chain import run_chain
from unswayed.settings.learners import EncoderSettings


@contextmanager
def using_threads(count):
    torch.set_num_threads(count)
    try:
        yield
        assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(1)


def with_gradients(result, module):
    upstream = torch.rand(result.shape, generator=torch.Generator().manual_seed(0))
    return result, *torch.autograd.grad(result, list(module.parameters()), upstream.to(result))


def assert_agree(ours, theirs):
    torch.testing.assert_close(ours[0], theirs[0].float(), atol=2e-5, rtol=0)
    # Rounding can tip a ReLU or a max-pool the other way, which moves a gradient this much.
    for found, expected in zip(ours[1:], theirs[1:], strict=True):
        assert (found - expected).norm() <= 5e-3 * expected.norm()


def fast_and_plain(inputs, size):
    torch.manual_seed(0)
    fast = Impala(inputs, size, 32, winograd=True)
    for parameter in fast.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)  # Fresh biases are zero.
    plain = copy.deepcopy(fast).double()
    plain.winograd = False
    return fast, plain


def flat_colours(batch, inputs, height, width):
    """A rectangle on a background, so that most max-pools are ties."""
    pixels = torch.rand(batch, inputs, 1, 1).repeat(1, 1, height, width)
    pixels[:, :, height // 3 :, : width // 2] = torch.rand(batch, inputs, 1, 1)
    return pixels


@given(
    batch=st.integers(1, 5),
    height=st.integers(15, 44),
    width=st.integers(15, 44),
    stride=st.integers(1, 2),
    depth=st.integers(1, 3),
    threads=st.integers(1, 3),
)
@example(19, 84, 84, 2, 3, 2)
def test_winograd_agrees_with_direct_convolution(batch, height, width, stride, depth, threads):
    torch.manual_seed(0)
    layers = [nn.Conv2d(6, 32, 3, stride), *(nn.Conv2d(32, 32, 3) for _ in range(depth))]
    direct = nn.Sequential(*(module for layer in layers for module in (layer, nn.ReLU())))
    pixels = torch.rand(batch, 6, height, width)
    with using_threads(threads):
        ours = with_gradients(run_chain(nn.ModuleList(layers), pixels), direct)
    assert_agree(ours, with_gradients(direct(pixels).permute(0, 2, 3, 1), direct))


@given(
    batch=st.integers(1, 6),
    inputs=st.sampled_from([3, 9]),
    height=st.integers(1, 44),
    width=st.integers(1, 44),
    threads=st.integers(1, 3),
    draw=st.sampled_from([torch.rand, flat_colours]),
    layout=st.sampled_from([torch.channels_last, torch.contiguous_format]),
)
@example(37, 3, 64, 64, 1, torch.rand, torch.channels_last)
@example(5, 3, 64, 64, 2, flat_colours, torch.channels_last)
@example(3, 9, 84, 84, 2, torch.rand, torch.contiguous_format)
@example(2, 4, 9, 7, 1, torch.rand, torch.channels_last)
def test_impala_agrees_with_its_plain_path(batch, inputs, height, width, threads, draw, layout):
    fast, plain = fast_and_plain(inputs, [height, width])
    fast.to(memory_format=layout)
    pixels = draw(batch, inputs, height, width).contiguous(memory_format=layout)
    with using_threads(threads):
        ours = with_gradients(fast(pixels), fast)
        assert all(map(torch.equal, ours, with_gradients(fast(pixels), fast)))
        for mode in (torch.no_grad, torch.inference_mode):
            with mode():
                assert torch.equal(fast(pixels), ours[0])
    assert ours[0].shape == (batch, fast.feature_size)
    assert_agree(ours, with_gradients(plain(pixels.double()), plain))


def test_a_tie_between_different_patches_goes_to_the_first():
    pair, pixels = fast_and_plain(3, [13, 16]), torch.rand(2, 3, 13, 16)
    for trunk in pair:
        trunk.stages[0].entry.weight.data.zero_()
    fast, plain = pair
    assert_agree(with_gradients(fast(pixels), fast), with_gradients(plain(pixels.double()), plain))


def test_two_forward_passes_share_one_backward_pass():
    fast, plain = fast_and_plain(3, [16, 16])
    views = torch.rand(2, 4, 3, 16, 16)
    assert_agree(
        with_gradients(fast(views[0]) - 0.5 * fast(views[1]), fast),
        with_gradients(plain(views[0].double()) - 0.5 * plain(views[1].double()), plain),
    )


@pytest.mark.parametrize("layer", range(15))
def test_a_diverged_layer_shows_in_the_features(layer):
    fast, _ = fast_and_plain(3, [16, 16])
    list(fast.parameters())[2 * layer].data.fill_(torch.nan)
    assert fast(torch.rand(1, 3, 16, 16)).isnan().any()


def test_impala_has_the_published_shape():
    trunk = Impala(3, [64, 64], 32, winograd=False)
    # 3 to 16 channels, four of 16 to 16, 16 to 32, and nine of 32 to 32.
    assert sum(p.numel() for p in trunk.parameters()) == 448 + 4 * 2320 + 4640 + 9 * 9248
    assert trunk(torch.rand(2, 3, 64, 64)).shape == (2, trunk.feature_size) == (2, 8 * 8 * 32)
    assert not any(p.any() for p in trunk.parameters() if p.dim() == 1)


@pytest.mark.parametrize(
    ("side", "encoder", "suits"),
    [
        (8, {"kind": "impala"}, True),
        (64, {"kind": "impala", "channels": 24}, False),
        (48, {}, True),
        (47, {}, False),
        (84, {"channels": 16}, False),
        (84, {"strides": (2, 2, 1)}, False),
        (84, {"strides": (2,)}, False),
        (84, {"kind": "mine:Encoder"}, False),
    ],
)
def test_which_encoders_suit_it(side, encoder, suits):
    spec = Spec({"camera": [side, 84]}, {}, 3, [-1.0], [1.0])
    assert suits_winograd(spec, EncoderSettings(**encoder)) == suits


@pytest.mark.parametrize(("batch", "direct"), [(15, True), (16, False)])
def test_small_batches_are_left_to_direct_convolution(batch, direct):
    layers = nn.ModuleList([nn.Conv2d(3, 32, 3), nn.Conv2d(32, 32, 3)])
    pixels = torch.rand(batch, 3, 9, 9)
    assert (run_winograd("conv", layers, pixels, direct=lambda same: same) is pixels) == direct


def test_autocast_leaves_the_kernels_in_float32():
    fast, _ = fast_and_plain(3, [16, 16])
    pixels = torch.rand(2, 3, 16, 16)
    with torch.autocast("cpu", torch.bfloat16):
        cast = with_gradients(fast(pixels), fast)
    assert all(map(torch.equal, cast, with_gradients(fast(pixels), fast)))


def test_what_the_kernels_would_misread_is_refused():
    pixels = torch.rand(1, 3, 16, 16)
    with pytest.raises(ValueError, match="expected 9 channels"):
        Impala(9, [16, 16], 32, winograd=True)(pixels)
    with pytest.raises(ValueError, match=r"\(16, 32\) channels"):
        Impala(3, [16, 16], 64, winograd=True)(pixels)
    with pytest.raises(ValueError, match="32 channels"):
        run_chain(nn.ModuleList([nn.Conv2d(3, 16, 3), nn.Conv2d(16, 16, 3)]), pixels)
