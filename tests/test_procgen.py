import csv
import json
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from probes import assert_same_weights, tiny_agent

import unswayed
from unswayed import UnswayedError
from unswayed.cli import main
from unswayed.envs.procgen import TASKS, Levels, ProcgenBatch

needs_envpool = pytest.mark.skipif(not find_spec("envpool"), reason="needs the procgen extra")
SMALL = {"frame_size": 16, "num_envs": 8, "batch_size": 64, "ppo": {"rollout_steps": 16}}


def first_levels(env_id, name, seed=0, **options):
    batch = ProcgenBatch(env_id, Levels.named(name, env_id, **options), 64, threads=1)
    return np.concatenate([batch.reset(seed=None if n else seed)[1]["level"] for n in range(50)])


@needs_envpool
def test_every_game_plays_in_both_modes():
    pictures = set()
    for env_id in TASKS:
        env = unswayed.make(env_id)
        env.reset(seed=0)
        observation, *_ = env.step(4)
        assert observation in env.observation_space
        pictures.add(observation.tobytes())
    # Some games start the same in both modes.
    assert len(TASKS) == 32 >= len(pictures) > 24


@needs_envpool
def test_make_gives_a_plain_gymnasium_env():
    env = unswayed.make("procgen/starpilot", frame_stack=2, levels="test")
    check_env(env, skip_render_check=True)
    assert env.reset(seed=1)[0].shape == (6, 64, 64)
    with pytest.raises(UnswayedError, match="from 0 to 14"):
        env.step(15)
    with pytest.raises(UnswayedError, match="trains on the train levels"):
        unswayed.Agent(env)


@needs_envpool
def test_train_validation_and_test_levels_are_disjoint():
    names = ("train", "validation", "test", "full")
    train, validation, test, full = (first_levels("procgen/bigfish", name) for name in names)
    assert set(train) == set(range(200))
    assert train.max() < validation.min() < validation.max() < test.min()
    assert min(len(set(levels)) for levels in (validation, test, full)) == 3200
    assert full.min() < validation.min() < test.max() < full.max()
    assert 490 < first_levels("procgen/bigfish-hard", "train").max() < 500
    assert set(first_levels("procgen/bigfish", "train", train_levels=3)) == {0, 1, 2}


@needs_envpool
def test_runs_with_neighbouring_seeds_share_no_env_stream():
    pictures = []
    for seed in range(4):
        settings = SMALL | {"seed": seed, "train_levels": 10**8}
        trainer = tiny_agent("procgen/maze", **settings).trainer
        with trainer.active():
            pictures += [frame.tobytes() for frame in trainer.stepper.raw]
    assert len(set(pictures)) == 32


@needs_envpool
def test_fillers_and_one_step_episodes_in_jumper(monkeypatch):
    log, step = [], ProcgenBatch.step

    def recorded(self, actions):
        result = step(self, actions)
        log.append((result[1], result[2] | result[3]))
        return result

    monkeypatch.setattr(ProcgenBatch, "step", recorded)
    ppo = {"rollout_steps": 8, "epochs": 1, "scale_rewards": True}
    agent = tiny_agent("procgen/jumper", **SMALL | {"num_envs": 128, "ppo": ppo}).learn(2048)
    rewards, ended = map(np.array, zip(*log, strict=True))
    real = rewards.size - ended[:-1].sum()
    assert ended[0].any(), "no episode ended at its first step"
    tally, buffer = agent.trainer.tally, agent.trainer.buffer.state_dict()
    assert (tally.frames, tally.steps, tally.episodes) == (real, real, ended.sum())
    assert real < rewards.size
    assert buffer["scale"]["count"] == pytest.approx(real, abs=0.01)
    assert agent.history["train"][0]["return"] == pytest.approx(rewards[0][ended[0]].mean())


@needs_envpool
def test_sampled_evaluation_repeats_and_leaves_training_alone():
    off, on = (
        tiny_agent("procgen/starpilot", **SMALL, eval_episodes=episodes, eval_every=100).learn(300)
        for episodes in (0, 2)
    )
    assert_same_weights(off, on)
    first, again = (on.evaluate(levels="test", episodes=2) for _ in range(2))
    assert np.array_equal(first.clip, again.clip)
    assert first.returns == [row["return"] for row in on.history["eval"][-2:]]


@needs_envpool
def test_train_resume_and_eval(tmp_path, capsys):
    command = f"train --env procgen/starpilot --out {tmp_path} --num-envs 4 --batch-size 32"
    command += " --ppo.rollout-steps 16 --eval-episodes 2 --test-levels validation --device cpu"
    for frames in (40, 140):
        assert main([*command.split(), f"--frames={frames}"]) == 0
        assert ("Nothing was learnt" in capsys.readouterr().out) == (frames == 40)
    with (tmp_path / "train.csv").open() as file:
        *_, last = csv.DictReader(file)
    assert (last["updates"], last["cut_episodes"]) == ("12", "4")
    assert 0 < float(last["rair/spread"]) < 1
    assert {clip.name for clip in tmp_path.glob("*.mp4")} == {
        "clip-train.mp4",
        "clip-validation.mp4",
    }
    assert main(["eval", str(tmp_path), "--levels", "full", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["condition"] == "full"
    for flags, cause in [("--background photos", "takes no background"), ("--levels tset", "test")]:
        assert main(["eval", str(tmp_path), *flags.split()]) == 1
        assert cause in capsys.readouterr().err
    assert main(["train", "--env", "procgen/maze", "--learner", "sac"]) == 1
    assert "needs continuous actions" in capsys.readouterr().err


def test_a_missing_extra_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    with pytest.raises(UnswayedError, match=r"procgen extra.*run: .*procgen"):
        unswayed.make("procgen/maze")
