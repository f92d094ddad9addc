"""Scores a policy on episodes that are fixed in advance, many at a time."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch

from unswayed.envs.conditions import Condition, Conditions
from unswayed.envs.own.masks import colour_cameras
from unswayed.envs.protocol import Envs, Summary
from unswayed.envs.recorded.recordings import spread
from unswayed.nn.observations import Spec
from unswayed.policies.as_recorded import Renamed
from unswayed.policies.spaces import check_fit, spec_of
from unswayed.seeding import derive_seed
from unswayed.settings.fields import Settings
from unswayed.training.corrupted import Corrupted, Corruption
from unswayed.training.interrupts import Waiting
from unswayed.training.players import Player, TeacherPlayer
from unswayed.training.randomness import RandomStream
from unswayed.training.stepper import Stepper
from unswayed.training.teachers import Teacher

CLIP_STEPS = 500
MOST_CLIP_HEIGHT = 336


@dataclass(frozen=True)
class Evaluation:
    condition: str
    returns: list[float]
    clip: list[np.ndarray]
    """Frames of the first episodes, one episode after another."""
    fps: float
    adapted: bool = False
    """Whether the policy went on learning within each episode, so this is not zero-shot."""
    summaries: list[Summary] = field(default_factory=list)
    """What the task says about each episode, such as its `success`, or that it was `cut`."""
    means: dict[str, float] = field(default_factory=dict)
    """The means of those summaries."""
    cameras: tuple[str, ...] = ()
    """The names of the colour and grey ones."""
    exposure: str = ""
    """How much of the condition training saw, where `Agent.evaluate` was asked."""
    actions: list[np.ndarray] = field(default_factory=list)
    """On recordings: the actions that the policy gave in each episode."""

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def cut(self) -> int:
        """How many episodes had not ended by the limit on their steps."""
        return sum("cut" in summary for summary in self.summaries)

    @property
    def successes(self) -> list[bool] | None:
        """Whether each episode succeeded, or None if the env does not say."""
        if not any("success" in summary for summary in self.summaries):
            return None
        return [bool(summary.get("success")) for summary in self.summaries]


class Evaluator:
    """Episode i has the same seed in every condition and at every time, and none is in training."""

    def __init__(
        self, conditions: Conditions, spec: Spec | None, seed: int, device: torch.device
    ) -> None:
        """Someone else's policy has no `spec`, and is fitted to the envs as it plays."""
        self._conditions, self._spec = conditions, spec
        self._seed, self._device = seed, device
        self._steppers: dict[tuple[Condition, int], Stepper] = {}

    def prepare(self, condition: Condition, episodes: int) -> Stepper:
        count = self._count(condition, episodes)
        if (condition, count) not in self._steppers:
            where = self._conditions, condition, count, str(self._device)
            self._steppers[condition, count] = open_stepper(*where, self._spec)
        return self._steppers[condition, count]

    def __call__(
        self,
        player: Player,
        condition: Condition,
        episodes: int,
        each_step: Callable[[], None] = lambda: None,
        corruption: Corruption | None = None,
    ) -> Evaluation:
        stepper = self.prepare(condition, episodes)
        if corruption or not self._spec:
            stepper = Stepper(Corrupted(stepper.envs, corruption), stepper.spec)
        return self._score(player, stepper, condition, episodes, each_step)

    def of_teacher(
        self, teacher: Teacher, episodes: int, each_step: Callable[[], None]
    ) -> Evaluation:
        """Scores a student's teacher on the episodes of the condition that training sees."""
        conditions, s = self._conditions, self._conditions.settings
        family, seen = conditions.family, conditions.seen
        count = self._count(seen, episodes)
        with Waiting():
            if teacher.acts_on_state:
                envs = conditions.paced(family.open_state(count, training=False))
                stepper = Stepper(envs, spec_of(envs, s.model_copy(update={"from_state": True})))
            else:
                device = s.render_device or str(self._device)
                envs = family.open_for_student(seen.scenery, count, device, s.dagger.state, False)
                stepper = Stepper(conditions.paced(envs), self._spec or _as_given(envs, s))
        return self._score(TeacherPlayer(teacher), stepper, seen, episodes, each_step)

    def _count(self, condition: Condition, episodes: int) -> int:
        """Returns the fewest envs that play the episodes in the fewest rounds."""
        episodes = self._available(condition, episodes)
        rounds = -(-episodes // self._conditions.eval_envs(condition, str(self._device)))
        return -(-episodes // rounds)

    def _available(self, condition: Condition, episodes: int) -> int:
        recorded = self._conditions.family_of(condition.env).recorded_episodes()
        return min(episodes, recorded or episodes)

    def _score(
        self,
        player: Player,
        stepper: Stepper,
        condition: Condition,
        episodes: int,
        each_step: Callable[[], None],
    ) -> Evaluation:
        episodes, recorded = self._available(condition, episodes), stepper.envs.recorded
        count, filmed = stepper.envs.num_envs, min(episodes, 4) if stepper.spec.cameras else 0
        returns: list[float] = []
        summaries: list[Summary] = []
        clips: list[list[np.ndarray]] = [[] for _ in range(filmed)]
        # Sampled actions and adaptation draw from a stream that training does not share.
        with RandomStream(self._device, derive_seed(self._seed, "evaluation draws")).in_use():
            for first in range(0, episodes, count):
                numbers = np.arange(first, first + count)
                stepper.reset([self._seed_of(int(n), episodes, recorded) for n in numbers])
                wanted = numbers < episodes
                totals, ended_with = self._play(
                    stepper, player, wanted, clips[first : first + count], each_step
                )
                returns += totals[wanted].tolist()
                summaries += [ended_with.get(env, {}) for env in np.flatnonzero(wanted).tolist()]
        frames = [frame for clip in clips for frame in clip][:CLIP_STEPS]
        fps = stepper.envs.metadata.get("render_fps") or 30
        actions = [summary.pop("actions") for summary in summaries] if recorded else []
        whole = [summary for summary in summaries if "cut" not in summary]
        means = stepper.envs.summarise(whole) if any(whole) else {}
        cameras = tuple(colour_cameras(stepper.spec.inputs))
        about = condition.name, returns, frames, fps, player.adapts, summaries, means, cameras
        return Evaluation(*about, actions=actions)

    def _seed_of(self, episode: int, episodes: int, recorded: int) -> int:
        if recorded:
            return spread(episodes, recorded)[min(episode, episodes - 1)]
        return derive_seed(self._seed, "evaluation", episode)

    def _play(
        self,
        stepper: Stepper,
        player: Player,
        running: np.ndarray,
        clips: list[list[np.ndarray]],
        each_step: Callable[[], None],
    ) -> tuple[np.ndarray, dict[int, Summary]]:
        """The return and summary of one episode in each running env. The others step idly."""
        totals, summaries = np.zeros(len(running)), dict[int, Summary]()
        actions = np.zeros((len(running), stepper.spec.action_size), np.float32)
        most = self._conditions.settings.eval_steps or stepper.envs.episode_limit
        most = None if stepper.envs.recorded else most
        player.reset(stepper)
        for steps in itertools.count():
            if not running.any() or steps == most:
                break
            each_step()
            for env, clip in enumerate(clips):
                if running[env] and sum(map(len, clips[: env + 1])) < CLIP_STEPS:
                    clip.append(_all_cameras(stepper, env))
            actions[running] = player.act(stepper.observation, np.flatnonzero(running))
            step = stepper.advance(actions)
            player.observe(step)
            totals += running * step.reward
            summaries |= {env: each for env, each in step.summaries.items() if running[env]}
            if (running := running & ~step.ended).any():  # Or a robot would be reset twice.
                stepper.reset_ended(step)
        player.reset(stepper)
        return totals, summaries | {env: {"cut": 1} for env in np.flatnonzero(running).tolist()}


def open_stepper(
    conditions: Conditions, condition: Condition, count: int, device: str, spec: Spec | None
) -> Stepper:
    """Opens a condition's envs for a policy with this spec, and refuses any that do not fit it."""
    s = conditions.settings
    with Waiting():
        envs = conditions.for_evaluation(condition, count, device)
    if spec and (envs.recorded or s.data):
        envs = Renamed(envs, spec, condition.name)
        spec = envs.reader
    elif spec:
        check_fit(spec, envs, s, condition.name)
    if own := conditions.family_of(condition.env).corruption(condition.scenery):
        envs = Corrupted(envs, Corruption(*own))
    return Stepper(envs, spec or _as_given(envs, s))


def _as_given(envs: Envs, s: Settings) -> Spec:
    """Returns a spec that converts the envs' actions. The policy stacks its own frames."""
    return spec_of(envs, s.model_copy(update={"frame_stack": 1}))


def _all_cameras(stepper: Stepper, env: int) -> np.ndarray:
    """Returns one env's cameras side by side."""
    spec = stepper.spec
    pictures = [spec.picture(stepper.raw, env, MOST_CLIP_HEIGHT, name) for name in spec.cameras]
    if len(pictures) == 1:
        return pictures[0]
    height = max(map(len, pictures))
    return np.hstack([np.pad(p, ((0, height - len(p)), (0, 0), (0, 0))) for p in pictures])
