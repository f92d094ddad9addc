"""From env to minibatch. The painted pixels say where each sampled frame came from."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import example, given
from hypothesis import strategies as st
from probes import Painter, read_paint, tiny_agent

from unswayed import UnswayedError
from unswayed.buffers.replay import Replay
from unswayed.nn.observations import Spec

MOMENTS = ("now", "next", "bootstrap")


def collect(envs, steps, mode=AutoresetMode.DISABLED, **settings):
    """Trains nothing, and gives the training state and each stack that a policy would have seen."""
    makers = [partial(Painter, name=index, **options) for index, options in enumerate(envs)]
    vector = partial(SyncVectorEnv, makers, copy=False, autoreset_mode=mode)
    trainer = tiny_agent(vector, method="none", warmup_steps=10**9, **settings).trainer
    seen = {}
    with trainer.active():
        for _ in range(steps):
            for stack in trainer.stepper.observation["pixels"]:
                seen[read_paint(stack)[-1]] = stack.clone()
            trainer.step()
    return trainer, seen


def sample(trainer, size=200):
    batch = trainer.buffer.minibatch(size, MOMENTS)
    stacks = (batch.observations[moment]["pixels"] for moment in MOMENTS)
    return zip(*stacks, batch.reward.tolist(), batch.discount.tolist(), strict=True)


@given(
    lengths=st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=3), min_size=1, max_size=3),
    depth=st.integers(1, 4),
    n_step=st.integers(1, 4),
    capacity=st.integers(1, 60),
    steps=st.integers(1, 70),
    terminates=st.booleans(),
    reuses=st.booleans(),
)
@example([[1], [2]], 4, 3, 8, 50, True, True)
@example([[10_000]], 3, 3, 50, 10_010, False, False)
def test_samples_are_what_the_policy_saw(
    lengths, depth, n_step, capacity, steps, terminates, reuses
):
    envs = [{"lengths": each, "terminates": terminates, "reuses": reuses} for each in lengths]
    trainer, seen = collect(
        envs, steps, frame_stack=depth, n_step=n_step, replay_size=capacity, discount=0.5
    )
    for now, after, bootstrap, reward, discount in sample(trainer):
        env, episode, time = read_paint(now)[-1]
        assert torch.equal(now, seen[env, episode, time])
        length = lengths[env][episode % len(lengths[env])]
        played = 1 + max(t for e, k, t in seen if (e, k) == (env, episode))
        end = min(time + n_step, played)
        for stack, newest in ((now, time), (after, time + 1), (bootstrap, end)):
            times = [max(0, newest - back) for back in reversed(range(depth))]
            assert read_paint(stack) == [(env, episode, t) for t in times]
        assert reward == sum(0.5**k * (time + k + 1) for k in range(end - time))
        assert discount == (0 if terminates and end == length else 0.5 ** (end - time))


@pytest.mark.parametrize(
    ("terminates", "truncates", "discount"), [(False, True, 0.5), (True, False, 0), (True, True, 0)]
)
def test_only_a_time_limit_bootstraps(terminates, truncates, discount):
    envs = [{"lengths": [1], "terminates": terminates, "truncates": truncates}]
    trainer, _ = collect(envs, 5, discount=0.5)
    outcomes = {(read_paint(after)[-1][2], weight) for _, after, _, _, weight in sample(trainer)}
    assert outcomes == {(1, discount)}


def test_every_stored_step_is_sampled_about_equally():
    trainer, seen = collect([{"lengths": [1]}, {"lengths": [7]}], 10)
    drawn = [read_paint(now)[-1] for now, *_ in sample(trainer, 10_000)]
    counts = [drawn.count(step) for step in seen]
    assert len(counts) == 20
    assert 400 < min(counts) <= max(counts) < 600


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_autoreset_modes_give_the_same_transitions_and_counts(mode):
    # Twelve steps in four episodes. NEXT_STEP spends three more calls on resets.
    # In SAME_STEP, Gymnasium itself loses the final frame of an env that reuses its array.
    envs = [{"lengths": [1, 2, 6, 3], "reuses": mode is not AutoresetMode.SAME_STEP}]
    calls = 15 if mode is AutoresetMode.NEXT_STEP else 12
    trainer, _ = collect(envs, calls, mode, frame_stack=2)
    found = {(*read_paint(now), *read_paint(after), r) for now, after, _, r, _ in sample(trainer)}
    assert found == {
        ((0, k, max(t - 1, 0)), (0, k, t), (0, k, t), (0, k, t + 1), t + 1)
        for k, length in enumerate([1, 2, 6, 3])
        for t in range(length)
    }
    tally = trainer.tally
    assert (tally.frames, tally.steps, tally.episodes) == (12, 12, 4)
    assert tally.recent_returns == [1, 3, 21, 6]


def test_actions_are_stored_with_the_frame_that_they_were_taken_from():
    taken = {}

    class Recorder(Painter):
        def step(self, action):
            taken[0, self.episode, self.time] = action.tolist()
            return super().step(action)

    batch = tiny_agent(Recorder).learn(40).trainer.buffer.minibatch(100, ["now"])
    for stack, action in zip(batch.observations["now"]["pixels"], batch.action, strict=True):
        assert action.tolist() == pytest.approx(taken[read_paint(stack)[-1]])


def paper_replay(capacity):
    spec = Spec({"pixels": [84, 84]}, {}, 3, [-1] * 6, [1] * 6)
    return Replay(spec, capacity, num_envs=1, discount=0.99, n_step=1, seed=0)


def test_the_papers_replay_takes_at_most_2_4_gb():
    assert 100_000 * 3 * 84 * 84 < paper_replay(100_000).nbytes <= 2.4e9


def test_a_replay_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(UnswayedError, match=r"needs 21,206\.0 GB"):
        paper_replay(10**9)


def test_a_full_replay_stops_growing():
    def stored_bytes(steps):
        state = collect([{}], steps, replay_size=30)[0].buffer.state_dict()
        return np.sum([t.nbytes for part in ("frames", "columns") for t in state[part].values()])

    assert stored_bytes(10) < stored_bytes(40) == stored_bytes(400)
