from typing import get_args

import kornia
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from unswayed.engine.hardware import Plan
from unswayed.engine.stages import View
from unswayed.engine.views import ViewMaker
from unswayed.nn import augmentations
from unswayed.nn.repainting import repainting
from unswayed.nn.textures import textures
from unswayed.settings.methods import AugmentationKind

CPU = torch.device("cpu")


KINDS = get_args(AugmentationKind)
OVERLAYS = textures(16)


def maker(plan=None, grayscale_probability=1):
    pictures = OVERLAYS.to((plan or Plan(CPU)).device)
    kinds = augmentations.augmentations((4, 4), grayscale_probability, pictures)
    kinds["repaint"] = repainting(lambda size: pictures)
    return ViewMaker(plan or Plan(CPU, tuned=True), kinds, cameras=["camera"])


def view(stacks, strong=None, **options):
    return maker(**options).augmented({"camera": stacks}, strong)["camera"]


def random_bytes(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


@pytest.mark.parametrize("strong", KINDS)
@given(depth=st.integers(1, 4), height=st.integers(12, 30), width=st.integers(12, 30))
def test_views_differ_by_sample_agree_within_a_stack_and_spare_their_input(
    strong, depth, height, width
):
    torch.manual_seed(0)
    stacks = random_bytes(1, 3, height, width).repeat(24, depth, 1, 1)
    before = stacks.clone()
    result = view(stacks, strong, grayscale_probability=0.3)
    assert torch.equal(stacks, before)
    assert result.shape == stacks.shape
    if strong not in ("sliding-overlay", "repaint"):
        torch.testing.assert_close(result, result[:, :3].repeat(1, depth, 1, 1))
    few = strong in ("grayscale", "flip", "vertical-flip", "rotate")
    assert len(result.unique(dim=0)) > (1 if few else 12)
    if strong != "random-convolution":
        assert 0 <= result.min() <= result.max() <= 1 + 1e-6


def test_the_settings_offer_exactly_the_augmentations_that_exist():
    kinds = set(KINDS) - {"repaint"}
    assert set(augmentations.augmentations((4, 4), overlays=OVERLAYS)) == kinds
    assert set(augmentations.augmentations((4, 4))) == kinds - set(augmentations.OVERLAYS)


def test_vectors_pass_through_unchanged():
    joints = torch.randn(4, 3)
    observation = {"camera": random_bytes(4, 3, 12, 12), "joints": joints}
    for kind in (None, "shift", "color-jitter"):
        assert maker().augmented(observation, kind)["joints"] is joints


def test_views_of_a_moment_share_their_shift_unless_their_draw_differs():
    stacks = {"camera": random_bytes(8, 3, 12, 12)}
    make = maker().views_of({"now": stacks, "next": stacks}, {("grayscale",): "grayscale"})
    weak, grey = (
        make(View("now", True))["camera"],
        make(View("now", True, ("grayscale",)))["camera"],
    )
    torch.testing.assert_close(grey[:, :1], kornia.color.rgb_to_grayscale(weak))
    for other in (View("now", True, draw=1), View("next", True), View("now")):
        assert not torch.equal(make(other)["camera"], weak)


def test_pixels_are_scaled_once_even_when_dark():
    assert view(torch.ones(1, 3, 8, 8, dtype=torch.uint8)).max().item() == pytest.approx(1 / 255)


@pytest.mark.parametrize(("kind", "height", "pad"), [("shift", 10, 4), ("crop", 16, 3)])
def test_shift_and_crop_cut_the_edge_padded_frame_at_any_offset(kind, height, pad):
    frame = random_bytes(1, 3, height, 14)
    padded, offsets = F.pad(frame / 255, [pad] * 4, mode="replicate")[0], range(2 * pad + 1)
    crops = torch.stack([padded[:, y : y + height, x : x + 14] for y in offsets for x in offsets])
    shifted = view(frame.repeat(1000, 1, 1, 1), kind).contiguous()
    assert torch.equal(shifted.unique(dim=0), crops.unique(dim=0))


def test_crop_reaches_12_pixels_of_64():
    columns = torch.arange(64, dtype=torch.uint8).expand(500, 3, 64, 64)
    middle = (255 * view(columns, "crop")[:, 0, 0, 32]).round()
    assert middle.unique().tolist() == list(range(20, 45))


@pytest.mark.parametrize(
    ("kind", "frame", "outcomes"),
    [
        ("flip", [[1, 2], [3, 4]], [[1, 2, 3, 4], [2, 1, 4, 3]]),
        ("vertical-flip", [[1, 2], [3, 4]], [[1, 2, 3, 4], [3, 4, 1, 2]]),
        ("rotate", [[1, 2], [3, 4]], [[1, 2, 3, 4], [2, 4, 1, 3], [3, 1, 4, 2], [4, 3, 2, 1]]),
        ("rotate", [[1, 2, 3]], [[1, 2, 3], [3, 2, 1]]),
    ],
)
def test_flips_and_turns(kind, frame, outcomes):
    stacks = torch.tensor(frame, dtype=torch.uint8).repeat(100, 3, 1, 1)
    assert (255 * view(stacks, kind)[:, 0].flatten(1)).round().unique(dim=0).tolist() == outcomes


def test_plain_cutout_is_black():
    result = view(torch.full((20, 3, 64, 64), 255, dtype=torch.uint8), "cutout")
    assert all(sample.unique().tolist() == [0, 1] for sample in result)


def test_an_overlay_is_half_the_frame_and_half_a_picture():
    frames = random_bytes(5, 3, 16, 16)
    for picture in (2 * 255 * view(frames, "overlay") - frames).round():
        assert (picture == OVERLAYS).flatten(1).all(1).any()


def test_grayscale_can_take_every_sample():
    result = view(random_bytes(50, 3, 4, 4), "grayscale")
    assert torch.equal(result[:, 0], result[:, 2])


def test_grayscale_agrees_with_kornia_on_three_samples_in_ten():
    stacks = random_bytes(2000, 3, 4, 4)
    result = view(stacks, "grayscale", grayscale_probability=0.3)
    changed = (result != stacks / 255).flatten(1).any(1)
    assert changed.float().mean().item() == pytest.approx(0.3, abs=0.03)
    expected = kornia.color.rgb_to_grayscale(stacks[changed] / 255)
    torch.testing.assert_close(result[changed], expected.expand(-1, 3, -1, -1))


def test_convolution_gives_each_sample_its_own_xavier_filter():
    frames = torch.rand(300, 2, 3, 9, 11)
    (filters,) = augmentations.draw_convolution(frames.flatten(1, 2))
    expected = torch.stack(
        [F.conv2d(x, w, padding=1) for x, w in zip(frames, filters, strict=True)]
    )
    torch.testing.assert_close(augmentations.convolution(frames, filters), expected)
    xavier = torch.cat([torch.nn.init.xavier_normal_(torch.empty(3, 3, 3, 3)) for _ in range(300)])
    assert filters.std().item() == pytest.approx(xavier.std().item(), rel=0.03)


def test_sveas_convolution_pads_with_the_edge_and_ends_in_a_sigmoid():
    frames = torch.tensor([[0.0, 0.5], [1.0, 0.5]]).expand(1, 2, 3, 2, 2)
    filters = torch.zeros(1, 3, 3, 3, 3)
    filters[0, 0, 0, 1, 0] = 2  # Red is twice the pixel to the left.
    filters[0, 1, 2, 2, 1] = -2  # Green is minus twice the pixel below.
    red, green = [[0.5, 0.5], [0.881, 0.881]], [[0.119, 0.269], [0.119, 0.269]]
    expected = torch.tensor([red, green, [[0.5, 0.5], [0.5, 0.5]]]).expand_as(frames)
    result = augmentations.sigmoid_convolution(frames, filters)
    torch.testing.assert_close(result, expected, atol=1e-3, rtol=0)


def test_sveas_filters_are_standard_normal():
    torch.manual_seed(0)
    # On a flat frame of 0.2, a logit is 0.2 times the sum of 27 weights.
    flat = torch.full((1000, 3, 2, 2), 51, dtype=torch.uint8)
    logits = view(flat, "sigmoid-convolution").logit()
    assert (logits.mean().item(), logits.std().item()) == pytest.approx((0, 1.04), abs=0.05)


def test_cutout_is_a_box_of_10_to_29_pixels_anywhere_in_the_frame():
    covered = (
        view(torch.zeros(1000, 3, 84, 84, dtype=torch.uint8), strong="cutout-color").sum(1) > 0
    )
    rows, columns = covered.any(2), covered.any(1)
    assert torch.equal(covered, rows[:, :, None] & columns[:, None, :])
    for span in (rows, columns):
        assert span.sum(1).unique().tolist() == list(range(10, 30))
        assert span.any(0).all()


def test_jitter_agrees_with_kornias_hsv():
    frames = random_bytes(64, 1, 3, 8, 8) / 255
    frames[:, :, :, 0] = frames[:, :, :1, 0]  # Greys have no hue.
    frames[:, :, :, 1] = frames[:, :, :, 1].round()  # Pure colours tie for the largest channel.
    parameters = augmentations.draw_jitter(frames[:, 0])
    contrast, brightness, saturation, turn = (p[:, 0] for p in parameters)
    mean = kornia.color.rgb_to_grayscale(frames[:, 0]).mean((2, 3), keepdim=True)
    h, s, v = kornia.color.rgb_to_hsv(mean.lerp(frames[:, 0], contrast).clamp(0, 1)).split(1, 1)
    hsv = (h + 2 * torch.pi * turn) % (2 * torch.pi), s * saturation, v * brightness
    expected = kornia.color.hsv_to_rgb(torch.cat([hsv[0], *(x.clamp(max=1) for x in hsv[1:])], 1))
    result = augmentations.jitter(frames, *parameters)[:, 0]
    torch.testing.assert_close(result, expected, atol=1e-4, rtol=0)
