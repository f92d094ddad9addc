"""Decodes recordings into a buffer, once, and refuses those that do not fit the run."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import torch

from unswayed.buffers.base import slot_size
from unswayed.buffers.demonstrations import Corrections, Demonstrations, Mix
from unswayed.buffers.replay import Replay
from unswayed.datasets.data_set import Episode
from unswayed.envs.protocol import Envs
from unswayed.envs.recorded.playback import Playback
from unswayed.envs.recorded.recordings import Recordings
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Observation, Spec
from unswayed.policies.as_recorded import Renamed, check_actions, matching, reading
from unswayed.seeding import derive_seed
from unswayed.settings.fields import Settings
from unswayed.training.stepper import Stepper
from unswayed.training.teachers import ScriptedTeacher, Teacher, TrainedTeacher

PIECE = 64
"""Frames that are converted at a time."""
MOST_OVERSHOOT = 0.05
"""How far a demonstrated action may pass the env's bounds, as a share of their range."""
MOST_RATE_GAP = 0.1


def empty_buffer(
    recordings: Recordings, spec: Spec, s: Settings, device: torch.device
) -> Demonstrations:
    """Returns a buffer that the training episodes will fill, and takes its size off the budget."""
    slots = sum(episode.length + 1 for episode in recordings.training)
    size = slots * slot_size(spec, {"label": (spec.action_size,)})
    if size > recordings.budget:
        sizes = " and ".join("{}x{}".format(*each) for each in spec.cameras.values())
        raise UnswayedError(
            f"the {slots:,} frames of {recordings.data.folder} need {size / 1e9:,.2f} GB at "
            f"{sizes}, and the budget is {s.data_memory_gb:g} GB. Raise --data-memory-gb, or "
            "lower --frame-size."
        )
    recordings.reserve(size)
    seed = derive_seed(s.seed, "recordings")
    return Demonstrations(
        spec,
        slots,
        1,
        s.discount,
        s.n_step,
        seed,
        device,
        batch_size=s.batch_size,
        labelled=bool(s.teacher),
    )


def fill_for_cloning(buffer: Demonstrations, envs: Playback, spec: Spec, teacher: Teacher) -> None:
    """Labels each step with the teacher's action, which is most often the recorded one."""
    names = {name: name for name in spec.inputs}
    for position, episode in enumerate(envs.episodes):
        action = label = _in_policy_units(episode.action, spec)
        if not isinstance(teacher, ScriptedTeacher):
            label = _in_policy_units(_taught(teacher, envs, spec, position), spec)
        observations = _observations(envs.recordings, episode, spec, names)
        buffer.add_episode(observations, {"action": action, "label": label}, terminated=True)


def _load_demonstrations(spec: Spec, s: Settings, device: torch.device) -> Demonstrations:
    folder = str(s.demos)
    recordings = Recordings(folder, None, 0, s.data_memory_gb)
    data, what = recordings.data, f"the data set {folder}"
    if not data.has_reward:
        raise UnswayedError(
            f"{what} has no column next.reward, and the critic learns from the demonstrations' "
            "rewards. Add one, or clone the actions with `unswayed distill --data`."
        )
    if s.rate and abs(data.fps / s.rate - 1) > MOST_RATE_GAP:
        raise UnswayedError(f"{what} has {data.fps:g} steps a second, and --rate is {s.rate:g}")
    names = matching(spec, recordings.parts, what, "env")
    check_actions(spec, recordings.actions.space, what, "env")
    for episode in data.episodes:
        _check_bounds(episode, spec, what)
    buffer = empty_buffer(recordings, spec, s, device)
    reader = reading(spec, recordings.parts, names)
    longest = max(episode.length for episode in data.episodes)
    for episode in data.episodes:
        assert episode.reward is not None
        terminated = has_terminated(episode, longest)
        # The value of a step that was cut short depends on the next frame, which is not recorded.
        steps = episode.length - (not terminated)
        columns = {
            "action": _in_policy_units(episode.action, spec)[:steps],
            "reward": episode.reward[:steps],
        }
        buffer.add_episode(_observations(recordings, episode, reader, names), columns, terminated)
    if not buffer.steps:
        raise UnswayedError(f"{what} has no whole step, as each episode is a single frame")
    return buffer


def open_mix(spec: Spec, s: Settings, num_envs: int, device: torch.device) -> Mix:
    """Returns a run's replay, with its demonstrations loaded."""

    def opened[Kind: Replay](kind: type[Kind], capacity: int, envs: int, purpose: str) -> Kind:
        returns, seed = (s.discount, s.n_step), derive_seed(s.seed, purpose)
        return kind(spec, capacity, envs, *returns, seed, device, batch_size=s.batch_size)

    demonstrations = _load_demonstrations(spec, s, device)
    mix = opened(Mix, s.replay_size, num_envs, "replay")
    mix.demonstrations = demonstrations
    mix.corrections = opened(Corrections, s.replay_size // 4 + 1, 1, "corrections")
    return mix


def has_terminated(episode: Episode, longest: int) -> bool:
    """Returns whether the task ended the episode. LeRobot's `next.done` also marks a time limit.

    Unless the data says, an episode has terminated if it reached its goal, and either stopped
    before the longest one did or had its highest reward only in its last step.
    """
    if episode.terminated is not None or episode.reward is None:
        return bool(episode.terminated)
    *before, last = episode.reward.tolist()
    reached = bool(episode.success) or last > min(before, default=0)
    return reached and (episode.length < longest or last > max(before, default=0))


def _check_bounds(episode: Episode, spec: Spec, what: str) -> None:
    low, high = np.array(spec.action_low), np.array(spec.action_high)
    actions = episode.action.reshape(episode.length, -1)
    beyond = np.maximum(low - actions, actions - high) > MOST_OVERSHOOT * (high - low)
    for step, index in np.argwhere(beyond)[:1]:
        raise UnswayedError(
            f"{what} does not fit the env: number {index} of the action at step {step} of episode "
            f"{episode.number} is {actions[step, index]:g}, and the env takes {low[index]:g} to "
            f"{high[index]:g}. Were they recorded in other units?"
        )


def _in_policy_units(actions: np.ndarray, spec: Spec) -> np.ndarray:
    actions = actions.reshape(len(actions), *spec.action_shape or ())
    return np.array([spec.from_env(action) for action in actions], np.float32)


def _observations(
    recordings: Recordings, episode: Episode, spec: Spec, names: Mapping[str, str]
) -> Iterator[Observation]:
    """Yields an episode in pieces, as the networks get it."""
    sizes = recordings.sizes({names[ours]: size for ours, size in spec.cameras.items()})
    streams = {n: recordings.data.frames(episode, names[n], sizes[names[n]]) for n in spec.cameras}
    for name in spec.vectors:
        streams[name] = iter(episode.readings[names[name]].reshape(-1, *spec.inputs[name].shape))
    for piece in itertools.batched(zip(*streams.values(), strict=True), PIECE):
        yield spec.read(dict(zip(streams, map(np.stack, zip(*piece, strict=True)), strict=True)))


def _taught(teacher: Teacher, envs: Envs, spec: Spec, position: int) -> np.ndarray:
    """Plays one episode to a teacher, and returns its actions in the recordings' units."""
    if isinstance(teacher, TrainedTeacher):
        envs = Renamed(envs, teacher.spec, "the data set", whom="teacher")
        spec = envs.reader
    stepper = Stepper(envs, spec)
    stepper.reset([position])
    labels = [teacher.label(stepper, began=np.ones(1, bool))]
    while not stepper.advance(labels[-1]).ended[0]:
        labels.append(teacher.label(stepper, began=np.zeros(1, bool)))
    return spec.to_env(np.concatenate(labels))
