import csv
import threading

import pytest
import torch
from probes import Beacon, Painter, Simulated, read_paint, tiny_agent

from unswayed import Agent, UnswayedError
from unswayed.engine import hardware
from unswayed.training import clock, paced
from unswayed.training.clock import Clock

PATIENCE = 60


class Time:
    """A clock that moves only when it is told to."""

    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def time(monkeypatch):
    monkeypatch.setattr(clock, "time", fake := Time())
    return fake


class Robot(Painter):
    """Calls `each_step` with the number of steps that it has taken."""

    steps, closed = 0, False

    def __init__(self, each_step=lambda steps: None):
        super().__init__()
        self.each_step = each_step

    def step(self, action):
        self.steps += 1
        self.each_step(self.steps)
        return super().step(action)

    def close(self):
        self.closed = True


def paced_agent(env, **changes):
    return tiny_agent(env, **{"method": "none", "rate": 10, "warmup_steps": 4} | changes)


def test_a_late_action_moves_the_schedule_and_a_slightly_late_one_does_not(time):
    pace, given = Clock(10), []
    for work in (0.03, 0.101, 0.02, 0.35, 0.01, 0):
        pace.wait()
        given.append(time.now)
        time.sleep(work)
    assert given == pytest.approx([0, 0.1, 0.201, 0.3, 0.65, 0.75])
    assert pace.late_ms == [0, 0, 1, 0, 250, 0]


def test_each_steps_lateness_is_logged_and_survives_a_restart(time, tmp_path):
    robot = Robot(lambda steps: time.sleep(0.14 if steps in (2, 5, 12) else 0))
    paced_agent(robot, frames=20, log_every=10, out=tmp_path).learn(10)
    agent = paced_agent(robot, frames=20, log_every=10, out=tmp_path).learn()
    with (tmp_path / "lateness.csv").open() as file:
        late = {int(row["step"]): float(row["late_ms"]) for row in csv.DictReader(file)}
    assert len(late) == 20
    # The sixth step is an episode's first, which is due whenever the reset is done.
    assert {step: ms for step, ms in late.items() if ms} == {3: 40, 13: 40}
    assert [row["late/max_ms"] for row in agent.history["train"]] == [40, 40]


def test_an_evaluation_keeps_the_runs_rate_or_another(time, tmp_path):
    paced_agent(Painter, frames=5, out=tmp_path).learn()
    for changes, seconds in (({}, 0.4), ({"rate": 2}, 2)):
        began = time.now
        Agent.load(tmp_path, env=Painter, **changes).evaluate(episodes=1)
        assert time.now - began == pytest.approx(seconds)


def test_a_new_teacher_and_its_score_keep_the_rate_too(time):
    class Timed(Simulated):
        def step(self, action):
            if self.unwrapped.time:
                gaps.append(time.now - self.stepped)
            self.stepped = time.now
            return super().step(action)

    gaps, dagger = [], {"teacher_frames": 20}
    paced_agent(Timed, teacher="state", dagger=dagger, frames=10).learn().evaluate_teacher(1)
    assert len(gaps) > 30
    assert gaps == pytest.approx([0.1] * len(gaps))


def test_updates_that_would_be_compiled_are_not(monkeypatch):
    monkeypatch.setattr(hardware, "can_compile", lambda device: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert paced_agent(Painter, batch_size=2048, rate=None).plan.compiled
    assert not paced_agent(Painter, batch_size=2048).plan.compiled


def test_the_env_is_stepped_while_an_update_is_stuck(time):
    stuck, released = threading.Event(), threading.Event()
    waits = {7: lambda: stuck.wait(PATIENCE), 30: released.set}
    agent = paced_agent(Robot(lambda steps: waits.get(steps, bool)()), log_every=100)
    update, freed = agent.trainer.engine.update, []

    def slow_update(sample):
        stuck.set()
        freed.append(released.wait(PATIENCE))
        update(sample)

    agent.trainer.engine.update = slow_update
    agent.learn(30)
    assert freed
    assert all(freed)
    batch = agent.trainer.buffer.minibatch(2000, ["now", "next"]).observations
    pairs = zip(batch["now"]["pixels"], batch["next"]["pixels"], strict=True)
    stored = {(*read_paint(now)[-1][1:], read_paint(later)[-1][2]) for now, later in pairs}
    assert stored == {(episode, step, step + 1) for episode in range(6) for step in range(5)}


def in_step(agent):
    """Holds the actor until the learner has caught up, as a slow robot would."""
    trainer = agent.trainer
    with trainer._turn:
        assert trainer._turn.wait_for(lambda: trainer._failure or not trainer._behind(), PATIENCE)


def test_the_actor_gets_better_as_the_learner_does(time, monkeypatch):
    monkeypatch.setattr(paced, "HANDOVER_SECONDS", 0)
    agent = paced_agent(Beacon, log_every=50).learn(300, callback=in_step)
    returns = [row["return"] for row in agent.history["train"]]
    assert returns[0] < 3
    assert returns[-1] > 5
    assert agent.trainer.engine.updates == 297


def break_weights(agent):
    with torch.no_grad():
        next(agent.networks.parameters()).fill_(torch.nan)


def crash(agent):
    break_weights(agent)
    raise RuntimeError("out of memory")


@pytest.mark.parametrize(("fault", "message"), [(break_weights, "diverged"), (crash, "of memory")])
def test_if_the_learner_fails_the_env_is_closed_and_its_steps_are_saved(
    time, tmp_path, monkeypatch, fault, message
):
    monkeypatch.setattr(paced, "HANDOVER_SECONDS", 0)
    robot = Robot()
    agent = paced_agent(robot, frames=40, out=tmp_path)
    engine, update = agent.trainer.engine, agent.trainer.engine.update
    engine.update = lambda sample: (update(sample), engine.updates == 9 and fault(agent))
    with pytest.raises(UnswayedError, match=message) as caught:
        agent.learn(callback=in_step)
    assert robot.closed
    assert robot.steps <= 13
    assert f"Saved at frame {robot.steps}" in caught.value.__notes__[0]
    resumed = paced_agent(Robot(), frames=40, out=tmp_path)
    assert (resumed.frames, resumed.trainer.engine.updates) == (robot.steps, 8)
    assert resumed.learn().finished


def test_no_evaluation_acts_on_weights_that_have_just_diverged(time, monkeypatch):
    monkeypatch.setattr(paced, "HANDOVER_SECONDS", PATIENCE)
    robot = Robot()
    agent = paced_agent(robot, frames=40, eval_every=10, eval_episodes=1)
    engine, update = agent.trainer.engine, agent.trainer.engine.update
    engine.update = lambda sample: (update(sample), engine.updates == 7 and break_weights(agent))
    with pytest.raises(UnswayedError, match="diverged"):
        agent.learn(callback=in_step)
    assert robot.steps == 10


def test_if_the_env_fails_it_is_closed_and_the_learner_stops(time, tmp_path):
    robot = Robot(lambda steps: 1 / (steps - 13))
    with pytest.raises(UnswayedError, match="division by zero"):
        paced_agent(robot, frames=40, out=tmp_path).learn()
    assert robot.closed
    assert not any("learner" in thread.name for thread in threading.enumerate())
    assert paced_agent(Robot(), frames=40, out=tmp_path).frames == 12


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learner": "ppo"}, "stops acting while it learns"),
        ({"num_envs": 2}, "paces one env"),
        ({"engine": {"compile": "on"}}, "compiler cannot work"),
    ],
)
def test_what_cannot_keep_a_rate_is_refused(changes, message):
    with pytest.raises(UnswayedError, match=message):
        paced_agent(Painter, **changes)
