"""The scenery that a student's samples get, and the optimiser of its kernels."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from probes import Simulated, tiny_agent, write_video

from unswayed.checking.preview import preview
from unswayed.engine.hardware import Plan
from unswayed.engine.optimiser import Optimiser, orthogonalised
from unswayed.engine.stages import Stage
from unswayed.envs.parts import Part
from unswayed.learners.dagger import imitation_loss
from unswayed.nn.frames import cut_out, to_bytes
from unswayed.nn.observations import Spec
from unswayed.nn.repainting import Pictures, repainter, replaced
from unswayed.nn.textures import heaps

CAMERA = Part("image", [3, 12, 12], "uint8", "first")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def spec_with(mask=True, camera=CAMERA):
    inputs = {"eye": camera} | ({"eye@mask": camera.mask} if mask else {})
    return Spec({"eye": [12, 12]}, {}, 2, [-1], [1], inputs=inputs)


@given(st.integers(0, 999), st.sampled_from([12, 6, 4, 5]))
def test_a_new_background_looks_as_if_it_had_been_there_when_the_frame_was_drawn(seed, side):
    draws = torch.Generator().manual_seed(seed)
    frame = torch.randint(256, (1, 1, 3, 12, 12), generator=draws, dtype=torch.uint8)
    mask = torch.rand(1, 12, 12, generator=draws) < 0.6
    colour = torch.randint(256, (1, 1, 3, 1, 1), generator=draws, dtype=torch.uint8)
    drawn = to_bytes(torch.where(mask, colour, frame), CAMERA, [side, side])
    painted = replaced(cut_out(frame, mask, CAMERA, [side, side])[:, None], colour.float())
    assert (painted[:, 0] - drawn).abs().max() <= 2.5
    assert painted.max() < 256


def test_only_the_background_changes_and_each_sample_gets_its_own():
    frames = torch.full((20, 6, 12, 12), 77, dtype=torch.uint8)
    mask = torch.zeros(20, 12, 12, dtype=torch.bool)
    mask[:, :, 6:] = True
    cutouts = cut_out(frames[:, None, :3], mask, CAMERA, [12, 12]).repeat(1, 2, 1, 1)
    painted = repainter(spec_with(), heaps)({"eye": frames, "eye@mask": cutouts})
    assert list(painted) == ["eye"]
    assert (painted["eye"][..., :6] == 77).all()
    assert (painted["eye"][:2] == 77).all()  # A tenth keep the env's own scenery.
    assert len(painted["eye"].unique(dim=0)) == 19


def test_with_no_mask_a_small_object_on_a_plain_background_stays_visible():
    frames = torch.zeros(200, 6, 12, 12, dtype=torch.uint8)
    frames[:, :, 5:7, 5:7] = 255
    painted = repainter(spec_with(mask=False), heaps)({"eye": frames})["eye"][20:].float()
    assert (painted[:, :, 5:7, 5:7].amin((1, 2, 3)) >= 0.4 * 255 - 1).float().mean() > 0.9
    # Only a replaced colour can give a black pixel more than 60% of white.
    assert (painted[:, :, :4].amax((1, 2, 3)) > 0.6 * 255).float().mean() > 0.2


def test_a_grey_camera_stays_grey_and_depth_stays_as_it_is():
    frames = torch.randint(256, (10, 2, 12, 12), dtype=torch.uint8).repeat_interleave(3, 1)
    grey, depth = (
        repainter(spec_with(False, Part(kind, [12, 12], "uint8")), heaps)({"eye": frames})["eye"]
        for kind in ("image", "depth")
    )
    assert torch.equal(depth, frames)
    assert not torch.equal(grey, frames)
    assert torch.equal(grey[:, 0], grey[:, 2])


def test_a_picture_slides_across_the_stack():
    drawn = Pictures(torch.randint(256, (8, 3, 40, 40), dtype=torch.uint8), (40, 40)).draw(30, 2)
    moves = [
        [
            (down, right)
            for down in range(-3, 4)
            for right in range(-3, 4)
            if torch.equal(first.roll((down, right), (1, 2))[:, 4:-4, 4:-4], second[:, 4:-4, 4:-4])
        ]
        for first, second in drawn
    ]
    assert all(len(found) == 1 for found in moves)
    assert len({found[0] for found in moves}) > 5


def test_your_own_pictures_take_the_place_of_the_generated_ones(tmp_path):
    write_video(tmp_path / "mine.mp4", np.zeros((4, 32, 32, 3), np.uint8))

    def backgrounds(**settings):
        agent = tiny_agent(Simulated, teacher="state", **settings)
        (frames,) = preview(agent, 6)["Views that it learns from"]["shift"].values()
        return frames[1:, :, :2].flatten(2).std(2).max()

    assert backgrounds(overlay=tmp_path / "mine.mp4") < 0.01 < backgrounds()


def test_going_past_a_bound_at_which_the_teacher_acts_is_no_error():
    outputs, labels = (
        torch.tensor([[3.0], [-1], [3], [-2]]),
        torch.tensor([[1.0], [1], [0.5], [-1]]),
    )
    assert imitation_loss(outputs, labels, discrete=False).tolist() == [0, 4, 6.25, 0]


@given(st.integers(0, 999), st.sampled_from([(8, 30), (30, 8)]))
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values(seed, shape):
    left, _, right = torch.randn(shape, generator=torch.Generator().manual_seed(seed)).svd()
    values = left.T @ orthogonalised(left * torch.logspace(0, -1.5, 8) @ right.T) @ right
    assert (values.diag() - 1).abs().max() < 0.35
    assert (values - values.diag().diag()).abs().max() < 1e-3


def test_a_kernel_moves_as_under_torchs_muon():
    layer, flat = torch.nn.Conv2d(3, 8, 3), torch.nn.Parameter(torch.empty(8, 27))
    start = flat.data.copy_(layer.weight.flatten(1)).clone()
    stage = Stage("any", None, [layer], 1e-3, weight_decay=0.1, kernel_learning_rate=0.01)
    ours = Optimiser(stage, Plan(torch.device("cpu")))
    theirs = torch.optim.Muon([flat], 0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        flat.grad = torch.randn(8, 27)
        layer.weight.grad = flat.grad.view(8, 3, 3, 3).clone()
        ours.step_all()
        theirs.step()
    # Torch's works in bfloat16.
    assert (layer.weight.flatten(1) - flat).norm() < 0.03 * (flat - start).norm()
