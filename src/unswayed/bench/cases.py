"""Everything that is timed, each beside its reference."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

from unswayed.bench import augmentations, control, highway, link, report, robot, updates, whole_runs
from unswayed.bench.timing import Measured
from unswayed.bench.workloads import CONTROL, PROCGEN, Workload
from unswayed.envs.families import settings_for
from unswayed.training.methods import METHODS

Part = Literal[
    "env", "highway", "augmentations", "update", "learners", "methods", "sizes", "procgen",
    "start", "runs", "overheads", "long", "report", "link", "rate", "recordings",
]  # fmt: skip
PLAIN = "plain float32"

SIZES = {
    "64x64": Workload(CONTROL, "sac", "spd", {"frame_size": 64}),
    "128x128": Workload(CONTROL, "sac", "spd", {"frame_size": 128}),
    "84x420": Workload(CONTROL, "sac", "spd", {"encoder": {"strides": (2, 2, 2, 2)}}, cameras=5),
    "batch 32": Workload(CONTROL, "sac", "spd", {"batch_size": 32}),
    "batch 512": Workload(CONTROL, "sac", "spd", {"batch_size": 512}),
    "full replay": Workload(
        CONTROL, "sac", "spd", {"replay_size": 100_000, "warmup_steps": 100_000}
    ),
}
EACH_IN_ITS_PAPER = [
    *(Workload(CONTROL, "sac", name) for name in ("rad", "drq", "svea", "curl", "soda", "pad")),
    *(Workload(CONTROL, name, "spd") for name in ("td3", "ppo")),
    *(Workload(PROCGEN, "ppo", name) for name in ("rair", "curl", "drac", "ucb-drac")),
]
# Stable-Baselines3's SAC steps its actor and its target in every update.
LEARNERS = [
    Workload(CONTROL, "sac", changes={"sac": {"actor_period": 1, "target_period": 1}}),
    *(Workload(CONTROL, name) for name in ("td3", "ppo")),
    Workload(PROCGEN, "ppo"),
]
DISTILLING = [
    Workload(CONTROL, "state-sac", changes={"preset": "teacher"}),
    Workload(
        CONTROL,
        "dagger",
        changes={"preset": "quick", "teacher": "unswayed.bench.workloads:stand_still"},
    ),
]
SHORT_RUNS: list[dict[str, Any]] = [
    *({"method": name, "frames": 1000} for name in METHODS),
    *({"learner": name, "frames": 1000} for name in ("td3", "ppo")),
    {"preset": "teacher", "frames": 4000},
    {"teacher": "state", "frames": 2000},
    {"env": CONTROL, "frames": 2200},
    {"env": PROCGEN, "frames": 4096},
    {"env": "drive/highway", "frames": 2400},
]


class Case(NamedTuple):
    name: str
    ours: Callable[[], Measured]
    reference_name: str = ""
    reference: Callable[[], Measured] | None = None


def cases(part: Part, device: str, rounds: int) -> Iterator[Case]:
    def beside_plain(name: str, call: Callable[..., Measured], *args: Any, **kwargs: Any) -> Case:
        ours = partial(call, *args, device, rounds, **kwargs)
        return Case(name, ours, PLAIN, partial(ours, plain=True))

    match part:
        case "env":
            theirs = partial(control.opengl, rounds)
            yield Case(
                "DMC step", partial(control.ours, rounds), "dm_control with software OpenGL", theirs
            )
        case "highway":
            theirs = partial(highway.opengl, rounds)
            yield Case(
                "highway step", partial(highway.ours, rounds), "MuJoCo with software OpenGL", theirs
            )
        case "link":
            for height, width in link.SIZES:
                ours, theirs = (partial(f, height, width, rounds) for f in (link.ours, link.forked))
                name = f"linked step, two {height}x{width} cameras"
                yield Case(name, ours, "Gymnasium's AsyncVectorEnv", theirs)
        case "rate":
            busy, idle = (partial(robot.lateness, device, rounds, each) for each in (True, False))
            yield Case("lateness at 10 Hz, 99th percentile", busy, "with no learner", idle)
        case "recordings":
            for episodes in (20, 200):
                name = f"loading {episodes} recorded episodes"
                yield Case(name, partial(robot.loading, episodes, rounds))
            yield beside_plain("run of a clone, command", robot.cloning)
        case "augmentations":
            ours, theirs = (
                partial(f, device, rounds) for f in (augmentations.ours, augmentations.kornia)
            )
            yield Case("four strong augmentations", ours, "kornia", theirs)
        case "update":
            yield beside_plain("paper update", updates.paper)
            if device != "cpu":  # On a CPU the update is all but a few thousandths of a step.
                yield beside_plain("paper step", updates.paper, whole_step=True)
        case "learners":
            for work in LEARNERS:
                ours, theirs = (
                    partial(f, work, device, rounds)
                    for f in (updates.update, updates.stable_baselines)
                )
                yield Case(str(work), ours, "Stable-Baselines3", theirs)
        case "methods":
            for work in (*EACH_IN_ITS_PAPER, *DISTILLING):
                yield beside_plain(str(work), updates.update, work)
        case "sizes":
            yield from (beside_plain(f"spd, {n}", updates.update, w) for n, w in SIZES.items())
        case "procgen":
            for method in ("none", "rair"):
                yield beside_plain(f"Procgen rollout, {method}", updates.procgen, method)
        case "start":
            for preset, env in (("quick", "demo/chase"), ("paper", CONTROL)):
                settings = {"env": env, "preset": preset, "device": device}
                yield Case(f"start, {preset}", partial(whole_runs.start_up, settings, rounds))
        case "runs":
            for run in SHORT_RUNS:
                yield from _short_run(run | {"device": device, "eval_episodes": 2}, rounds)
        case "overheads":
            yield Case("default run", partial(whole_runs.overheads, device))
        case "long":
            yield Case("step of a long run", partial(whole_runs.long_run, device))
        case "report":
            for runs, trained in ((200, False), (2000, False), (200, True)):
                name = f"report on {runs:,} runs{' with checkpoints' * trained}"
                yield Case(name, partial(report.timed, runs, trained, rounds))


def _short_run(settings: dict[str, Any], rounds: int) -> Iterator[Case]:
    s = settings_for(settings)
    plain = partial(whole_runs.command, settings | {"engine.plain": True}, rounds)
    for way, run in (("command", whole_runs.command), ("Agent", whole_runs.python)):
        name = f"run of {s.method} with {s.learner}, {s.env}, {way}"
        yield Case(name, partial(run, settings, rounds), PLAIN, plain)
