"""Students and their teachers, on probes whose best return is 10."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from probes import (
    Beacon,
    Painter,
    Simulated,
    assert_same_weights,
    follow_the_side,
    tiny_agent,
    weights,
)

from unswayed import Agent, UnswayedError
from unswayed.cli import main
from unswayed.cli.distill import DISTILL
from unswayed.cli.train import parse
from unswayed.engine.hardware import Plan
from unswayed.envs.parts import STATE
from unswayed.training.methods import METHODS
from unswayed.training.trainer import Schedule

BY_STATE = {"teacher": follow_the_side, "dagger": {"state": True}}
CHASE = ["--frames", "64", "--warmup-steps", "32", "--eval-episodes", "2", "--device", "cpu"]


def student(env=Simulated, **settings):
    return tiny_agent(env, **{"frame_stack": 1, **BY_STATE, **settings})


def score(agent):
    return agent.evaluate(episodes=10).mean_return


@pytest.fixture(scope="module")
def distilled(tmp_path_factory):
    """A whole run of the command, with a teacher that has barely begun."""
    out = tmp_path_factory.mktemp("distilled") / "run"
    assert main(["distill", *CHASE, "--dagger.teacher-frames", "2100", "--out", str(out)]) == 0
    return out


@pytest.mark.parametrize("buttons", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_teacher_learns_from_state_and_its_student_from_pixels(buttons):
    budget = {"teacher_frames": 8200 if buttons else 3200}
    agent = student(partial(Simulated, buttons=buttons), teacher="state", dagger=budget).learn(200)
    taught = agent.evaluate_teacher().mean_return
    assert taught > 4  # So early on, SAC's temperature still holds its actions back.
    assert score(agent) > taught - 1
    assert agent.used == ("state", "masks", "teacher")


@pytest.mark.slow
def test_a_teachers_critics_take_its_student_beyond_its_labels():
    teacher = tiny_agent(Simulated, preset="teacher", discount=0.5).learn(400)
    with torch.no_grad():  # Its labels are now all zero, which earns nothing.
        for weight in teacher.policy.learner.average.parameters():
            weight.zero_()
    before = weights(teacher)
    helped, alone = (
        student(teacher=teacher, dagger={"value_weight": weight}).learn(200) for weight in (0.6, 0)
    )
    assert abs(score(alone)) < 1
    assert score(helped) > 7
    assert helped.trainer.buffer.discount == 0.5
    assert "critic/loss" in helped.history["train"][-1]
    assert helped.evaluate_teacher().mean_return == 0
    torch.testing.assert_close(weights(teacher), before)


def test_a_student_in_the_dark_cannot_do_what_its_teacher_does():
    agent = student(partial(Simulated, dark=True)).learn(200)
    assert agent.evaluate_teacher().mean_return == 10
    assert abs(score(agent)) < 3


def test_a_student_never_reads_what_only_its_teacher_may_see():
    agent = student().learn(100)
    assert STATE in agent.spec.vectors
    assert agent.spec.cutouts
    assert list(agent.policy.spec.inputs) == ["camera"]
    # With NaN in all else, its actions and its imitation loss keep every bit.
    batch = agent.trainer.buffer.minibatch(None, ["now"]).observations["now"]
    batch["camera"] = batch["camera"] / 255
    spoilt = {n: x if n == "camera" else x * torch.nan for n, x in batch.items()}
    learner = agent.policy.learner
    assert torch.equal(learner.act(spoilt, True), learner.act(batch, True))
    trained = [learner.heads(learner.encoder(each), each)[0].mean for each in (spoilt, batch)]
    assert torch.equal(*trained)


def test_a_reading_reaches_the_student_only_if_it_is_named():
    agent = student(partial(Simulated, dark=True), observe=["camera", "side"]).learn(200)
    assert score(agent) > 7


@pytest.mark.parametrize(
    "method",
    [pytest.param(name, marks=() if name == "pad" else pytest.mark.slow) for name in METHODS],
)
def test_every_method_can_be_added(method):
    kinds = {"augmentation": ("crop", "grayscale")} if method == "ucb-drac" else {}
    agent = student(method=method, **kinds).learn(200)
    assert score(agent) > 7
    if method == "ucb-drac":
        assert sum(agent.networks.method.logs().values()) == 19  # Each episode but the first.


def test_hardening_needs_no_mask_and_no_state(tmp_path):
    fragile = student(dagger={"state": True, "repaint": False}).learn(150)
    hardened = tiny_agent(partial(Simulated, masks=False), teacher=fragile, observe=["camera"])
    assert score(hardened.learn(200)) > 7
    assert not hardened.spec.cutouts
    assert not hardened.spec.vectors
    assert hardened.used == ("state", "masks", "teacher")  # Through its teacher.
    hardened.save_policy(tmp_path / "policy")
    assert Agent.load(tmp_path / "policy").used == ("state", "masks", "teacher")


def test_the_teacher_labels_every_step_and_hands_the_envs_over():
    agent = student().learn(120)
    columns = agent.trainer.buffer.state_dict()["columns"]
    sides = agent.trainer.buffer.state_dict()["frames"][STATE]
    stepped = columns["stepped"]
    assert torch.equal(columns["label"][stepped], sides[stepped])
    by_teacher = (columns["action"] == columns["label"])[stepped][:, 0]
    assert by_teacher[:20].all()
    # An untrained student is far from the bounds, at which this teacher acts.
    slow = student(dagger={"state": True, "learning_rate": 1e-9}).learn(120)
    columns = slow.trainer.buffer.state_dict()["columns"]
    by_teacher = (columns["action"] == columns["label"])[columns["stepped"]][:, 0]
    assert 10 < by_teacher[20:70].sum() < 40
    assert not by_teacher[70:].any()


def test_half_of_the_episodes_that_reach_a_length_reach_twice_that():
    surviving = np.cumprod(1 - Schedule(shortest_episode=16).cut_chance(np.arange(1, 129)))
    assert surviving[[15, 31, 63, 127]] == pytest.approx([1, 1 / 2, 1 / 4, 1 / 8])
    assert not Schedule().cut_chance(np.arange(1, 129)).any()


def test_a_cut_episode_starts_afresh_and_logs_no_return():
    def still(observation):
        return np.zeros(Painter.action_space.shape)

    settings = {"teacher": still, "num_envs": 8, "dagger": {"shortest_episode": 2}}
    agent = tiny_agent(partial(Painter, [10_000]), **settings).learn(120)
    assert agent.history["train"][-1]["episodes"] > 8
    assert not any("return" in row for row in agent.history["train"])
    ages = agent.trainer.buffer.state_dict()["columns"]["age"][:15]
    assert ((ages[1:] == ages[:-1] + 1) | (ages[1:] == 0)).all()


@pytest.mark.slow
def test_a_tape_changes_nothing(monkeypatch):
    def both():
        teacher = tiny_agent(Simulated, preset="teacher").learn(100)
        return teacher, student(teacher=teacher).learn(60)

    taped = both()
    monkeypatch.setattr(Plan, "taped", False)
    for first, second in zip(taped, both(), strict=True):
        assert_same_weights(first, second)


@pytest.mark.parametrize("stop", [pytest.param("teacher", marks=pytest.mark.slow), "student"])
def test_a_stopped_run_resumes_to_the_same_bits(stop, distilled, tmp_path, monkeypatch):
    from unswayed.training.trainer import Trainer

    step, out = Trainer.step, tmp_path / "run"

    def failing(trainer):
        if trainer.tally.steps >= (48 if trainer.teacher else 2040 if stop == "teacher" else 9999):
            raise UnswayedError("the power went")
        step(trainer)

    command = ["distill", *CHASE, "--dagger.teacher-frames", "2100", "--out", str(out)]
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", failing)
        assert main(command) == 1
    assert (out / "checkpoint.safetensors").exists() == (stop == "student")
    if stop == "student":  # Its checkpoint holds the teacher.
        shutil.rmtree(out / "teacher")
    assert main(command) == 0
    assert_same_weights(Agent.load(out), Agent.load(distilled))


def test_the_run_says_what_it_used_and_what_its_teacher_scored(distilled):
    status = json.loads((distilled / "status.json").read_text())
    assert status["finished"]
    assert status["used"] == ["state", "masks", "teacher"]
    teacher = Agent.load(distilled / "teacher").evaluate(episodes=2)
    assert status["teacher_return"] == pytest.approx(teacher.mean_return)


def test_eval_marks_a_student_and_gives_a_teacher_no_scenery(distilled, tmp_path, capsys):
    assert main(["eval", str(distilled / "policy.safetensors"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["used"] == ["state", "masks", "teacher"]
    for flags in (["--background", "photos"], ["--video", str(tmp_path / "clip.mp4")]):
        assert main(["eval", str(distilled / "teacher"), *flags]) == 1
        assert "acts on the state" in capsys.readouterr().err


def test_a_finished_teacher_serves_a_later_student_as_it_did_the_first(distilled, tmp_path):
    teacher, out = shutil.copytree(distilled / "teacher", tmp_path / "mine"), tmp_path / "run"
    command = ["distill", *CHASE, "--teacher", str(teacher), "--out", str(out)]
    assert main(command) == 0
    assert not (out / "teacher").exists()
    assert_same_weights(Agent.load(out), Agent.load(distilled))
    shutil.rmtree(teacher)
    assert main([*command, "--frames", "96"]) == 0
    assert Agent.load(out).frames == 96


@pytest.mark.slow
def test_a_student_exports_and_its_export_teaches(distilled, tmp_path):
    file = tmp_path / "policy.onnx"
    assert main(["export", str(distilled), "--out", str(file)]) == 0
    settings = {"eval_episodes": 2, "frames": 16, "device": "cpu"}
    by_file, by_run = (Agent(teacher=each, **settings) for each in (file, distilled))
    expected = by_run.evaluate_teacher().returns
    assert by_file.evaluate_teacher().returns == pytest.approx(expected, abs=2)
    assert expected == pytest.approx(Agent.load(distilled).evaluate().returns, abs=2)


def test_a_student_of_a_pixel_teacher_takes_its_scenery_and_remembers_it(tmp_path):
    teacher = Agent(background="photos", action_repeat=2, device="cpu")
    teacher.save_policy(tmp_path / "teacher.safetensors")
    same = Agent(teacher=tmp_path / "teacher.safetensors", device="cpu").settings
    assert (same.background, same.action_repeat, same.vary) == ("photos", 2, ())
    other = Agent(teacher=teacher, background="none", test_background="photos", device="cpu")
    assert other.remarks["photos"] == "seen before"


def test_a_checkpoint_alone_imports_no_teacher(tmp_path):
    agent = student(teacher="probes:follow_the_side", frames=60).learn(30)
    agent.save(tmp_path / "saved.safetensors")
    loaded = Agent.load(tmp_path / "saved.safetensors", env=Simulated)
    before = weights(loaded)
    with pytest.raises(UnswayedError, match=r"teacher is 'probes:follow_the_side'.*teacher="):
        loaded.learn()
    torch.testing.assert_close(weights(loaded), before)
    named = Agent.load(tmp_path / "saved.safetensors", env=Simulated, teacher=follow_the_side)
    assert_same_weights(named.learn(), agent.learn())


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Beacon, {"teacher": "state"}, "no readings"),
        (Simulated, {"teacher": "state", "learner": "sac"}, "Leave --learner out"),
        (Simulated, {"learner": "dagger"}, "unswayed distill"),
        (Simulated, {"teacher": ""}, "teacher's name is empty"),
        (Simulated, {"teacher": "nowhere"}, "there is no checkpoint at"),
        (Simulated, {"teacher": "model.zip"}, "is a pickle"),
        (Simulated, {"teacher": "state", "preset": "teacher"}, "acts on pixels"),
        (Simulated, {"preset": "teacher", "method": "spd"}, "Use --method none"),
        (Simulated, {"learner": "state-sac"}, "Use --preset teacher"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(env, settings, message, tmp_path):
    with pytest.raises(UnswayedError, match=message):
        tiny_agent(env, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_teacher_of_another_task_is_refused(distilled):
    with pytest.raises(UnswayedError, match=r"does not fit the teacher.*\(6,\)"):
        tiny_agent(Simulated, teacher=distilled / "teacher")


@pytest.mark.parametrize(
    ("flags", "folder"),
    [
        ("", "demo-chase-distilled-quick-simple-seed0"),
        ("--method spd", "demo-chase-distilled-spd-quick-simple-seed0"),
        ("--teacher my/sac.onnx", "demo-chase-distilled-from-sac.onnx-quick-simple-seed0"),
        ("--teacher {run}/teacher", "demo-chase-distilled-from-run-teacher-quick-simple-seed0"),
        ("--teacher {run}", "demo-chase-distilled-from-run-quick-simple-seed0"),
    ],
)
def test_each_teacher_gives_a_folder_of_its_own(flags, folder, distilled):
    assert parse(flags.format(run=distilled).split(), command=DISTILL)[1].name == folder
