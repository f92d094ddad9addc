"""The parts of a report that open checkpoints."""

import csv
import socket
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from probes import Beacon, noise_frames, tiny_agent, write_video

from unswayed.analysis import clips
from unswayed.analysis.choice import Request, choose
from unswayed.analysis.inspection import inspect
from unswayed.analysis.saliency import action_map
from unswayed.analysis.states import play
from unswayed.analysis.study import Study
from unswayed.bench.report import write_run, write_runs
from unswayed.cli import main
from unswayed.runs.folder import RunFolder
from unswayed.training.snapshot import Snapshot


def trained(env, out, **changes):
    short = {"warmup_steps": 6, "ppo": {"rollout_steps": 8}, "batch_size": 4, "eval_steps": 5}
    tiny_agent(env, out=out, frames=10, eval_episodes=1, **short, **changes).learn()
    return out


def inspected(folder, env=None):
    return inspect(choose(Study.of([folder]), Request())[0], Request(env=env))


@pytest.fixture(scope="module")
def chase(tmp_path_factory):
    """Two agents that see at different sizes and depths, and the footage of their test."""
    folder = tmp_path_factory.mktemp("chase")
    video = write_video(folder / "street.mp4", noise_frames(0))
    shared = {"render_size": 28, "test_background": [video, "none"]}
    trained("demo/chase", folder / "runs/a", method="none", frame_size=14, frame_stack=1, **shared)
    trained("demo/chase", folder / "runs/b", method="rad", frame_size=28, frame_stack=2, **shared)
    return folder


def test_a_report_on_real_runs_has_every_part(chase, tmp_path):
    assert main(["report", str(chase / "runs"), "--out", str(tmp_path)]) == 0
    page = (tmp_path / "index.html").read_text("utf-8")
    assert "Skipped" not in page
    assert page.count("<video") == 6
    assert all((tmp_path / f"figures/{name}.pdf").exists() for name in ("t-sne", "action-maps"))
    with (tmp_path / "latent-distance.csv").open() as file:
        first, second = csv.DictReader(file)
    assert float(second["normalised"]) == pytest.approx(
        float(second["distance"]) / float(first["distance"])
    )


def test_the_states_are_the_same_and_missing_footage_is_skipped(chase):
    (chase / "street.mp4").rename(chase / "moved.mp4")
    try:
        found = inspected(chase / "runs")
    finally:
        (chase / "moved.mp4").rename(chase / "street.mp4")
    ((reason, what),) = found.skipped.items()
    assert "does not exist" in reason
    assert (what, found.alike) == (["street.mp4"], ["simple", "none"])
    discs, plain = (found.states[name].inputs["pixels"].int().numpy() for name in found.alike)
    green = [
        (x[:, :, 1] - x[:, :, 0] > 150) & (x[:, :, 1] - x[:, :, 2] > 100) for x in (discs, plain)
    ]
    assert green[0].any()
    np.testing.assert_array_equal(*green)
    assert (discs != plain).any()
    assert [latents.shape for latents in found.latents.values()] == [(32, 2, 16)] * 2


def test_an_env_of_ones_own_is_opened_only_when_named(tmp_path):
    trained("probes:TwoButtons", tmp_path, learner="ppo", method="none")
    found = inspected(tmp_path)
    assert not found.maps
    assert "--env" in next(iter(found.skipped))
    found = inspected(tmp_path, "probes:TwoButtons")
    assert not found.skipped
    assert not found.latents
    assert found.maps["ppo"]["none"].min() > 0  # The likeliest button would seldom change.


def press_the_lit_side(frame):
    return 3 if frame[5, 2, 0] == 255 else 4


@pytest.mark.slow
def test_a_student_is_opened_without_its_teachers_code(tmp_path):
    trained("probes:TwoButtons", tmp_path, teacher=press_the_lit_side)
    (run,) = Study.of([tmp_path]).runs
    assert (run.used, run.teacher_return) == (("teacher",), 5)
    found = inspected(tmp_path, "probes:TwoButtons")
    assert not found.skipped
    assert np.median(found.maps["distilled [teacher]"]["none"]) > 0  # Its chances move.


def test_episodes_give_the_same_states_in_turn_as_at_once():
    played = []
    for envs in None, 3, 8:
        with tiny_agent(Beacon, eval_envs=envs) as agent:
            played.append(play(agent, agent.conditions.seen, frames=2))
    assert [states.actions.shape[1] for states in played] == [1, 3, 8]
    for states in played:
        assert states.inputs["pixels"].shape[:2] == (32, 2)
        assert torch.equal(states.inputs["pixels"], played[0].inputs["pixels"])


def test_carla_and_a_broken_checkpoint_are_skipped(chase, tmp_path, monkeypatch):
    carla, returns = {"env": "carla/town04", "test_weather": []}, {"changing": np.ones((1, 1))}
    broken, whole = (
        write_run(tmp_path / method, carla | {"method": method}, returns)
        for method in ("none", "rad")
    )
    broken.checkpoint.write_text("cut off")
    saved = Snapshot.read(chase / "runs/b")
    networks = {name: getattr(saved.config.settings, name) for name in ("encoder", "sac")}
    settings = whole.config().settings.model_copy(update=networks)
    replace(saved, config=replace(saved.config, settings=settings)).write(whole.policy)
    monkeypatch.setattr(socket.socket, "connect", None)
    monkeypatch.setattr("unswayed.envs.driving.family.open_simulator", None)
    reasons = " ".join(inspected(tmp_path).skipped)
    assert "never connects to a server" in reasons
    assert "cannot read checkpoint" in reasons


def test_the_map_peaks_at_the_pixel_that_the_policy_reads():
    agent = tiny_agent(Beacon())
    learner = SimpleNamespace(act=lambda seen, deterministic: seen["pixels"][:, :1, 2, 9])
    reader = SimpleNamespace(learner=learner, spec=agent.spec, plan=agent.plan)
    stack = torch.zeros((1, 3 * agent.spec.frame_stack, 12, 12), dtype=torch.uint8)
    stack[..., 2, 9] = stack[..., 8, 3] = 255
    moved = action_map(reader, {"pixels": stack})
    assert np.unravel_index(moved.argmax(), moved.shape) == (2, 9)
    assert moved[8, 3] == 0


def test_checkpoints_and_clips_are_bounded(chase, tmp_path, monkeypatch):
    write_runs(tmp_path, 60, clips=chase / "runs/a")
    for run in tmp_path.iterdir():
        RunFolder(run).checkpoint.touch()
    study = Study.of([tmp_path])
    chosen, _ = choose(study, Request(3, "dmc/cheetah-run"))
    assert list(chosen) == ["spd", "pad (adapted)", "sac"]
    assert {(run.setup.task, run.seed) for run in chosen.values()} == {("dmc/cheetah-run", 0)}
    reels, note = clips.reels_of(study)
    assert len(reels) == clips.MOST_CLIPS
    assert "24 of 54" in note
    monkeypatch.setattr(clips, "MOST_BYTES", 2 * len(reels[0].clips["simple"]))
    assert len(clips.reels_of(study)[0]) == 2
