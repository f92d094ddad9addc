import kornia
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from unswayed.engine.hardware import Plan
from unswayed.engine.views import ViewMaker
from unswayed.nn import augmentations
from unswayed.nn.augmentations import STRONG

CPU = torch.device("cpu")


def view(stacks, shift=False, strong=None, plan=None):
    return ViewMaker(plan or Plan(CPU, tuned=True), 4)({"camera": stacks}, shift, strong)["camera"]


def random_bytes(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


@pytest.mark.parametrize("strong", [None, *STRONG])
@given(depth=st.integers(1, 4), height=st.integers(12, 30), width=st.integers(12, 30))
def test_views_differ_by_sample_agree_within_a_stack_and_spare_their_input(
    strong, depth, height, width
):
    torch.manual_seed(0)
    stacks = random_bytes(1, 3, height, width).repeat(24, depth, 1, 1)
    before = stacks.clone()
    result = view(stacks, shift=strong is None, strong=strong)
    assert torch.equal(stacks, before)
    assert result.shape == stacks.shape
    torch.testing.assert_close(result, result[:, :3].repeat(1, depth, 1, 1))
    assert len(result.unique(dim=0)) > (1 if strong == "grayscale" else 12)
    if strong != "random-convolution":
        assert 0 <= result.min() <= result.max() <= 1 + 1e-6


def test_vectors_pass_through_unchanged():
    joints = torch.randn(4, 3)
    observation = {"camera": random_bytes(4, 3, 12, 12), "joints": joints}
    assert ViewMaker(Plan(CPU), 4)(observation, True, "color-jitter")["joints"] is joints


def test_pixels_are_scaled_once_even_when_dark():
    assert view(torch.ones(1, 3, 8, 8, dtype=torch.uint8)).max().item() == pytest.approx(1 / 255)


def test_shift_is_a_crop_of_the_edge_padded_frame_at_any_of_81_offsets():
    frame = random_bytes(1, 3, 10, 14)
    padded = F.pad(frame / 255, (4, 4, 4, 4), mode="replicate")[0]
    crops = torch.stack([padded[:, y : y + 10, x : x + 14] for y in range(9) for x in range(9)])
    shifted = view(frame.repeat(1000, 1, 1, 1), shift=True).contiguous()
    assert torch.equal(shifted.unique(dim=0), crops.unique(dim=0))


def test_grayscale_agrees_with_kornia_on_three_samples_in_ten():
    stacks = random_bytes(2000, 3, 4, 4)
    result = view(stacks, strong="grayscale")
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
