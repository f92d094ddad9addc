"""Runs as a user starts them, with start-up, evaluation, checkpoints and clips."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from tempfile import TemporaryDirectory
from typing import Any

from unswayed.bench.timing import Measured, time_calls
from unswayed.errors import UnswayedError

COMMAND = "from unswayed.cli import main; raise SystemExit(main())"
UNTIL_FIRST_UPDATE = f"import {__name__} as bench; bench.exit_after_first_update(); {COMMAND}"


def command(settings: Mapping[str, Any], rounds: int, program: str = COMMAND) -> Measured:
    """`settings` are by dotted name."""
    flags = [
        part
        for name, value in settings.items()
        for part in (f"--{name.replace('_', '-')}", *([] if value is True else [str(value)]))
    ]
    return in_new_folders(["-c", program, "train", *flags, "--out", "run"], rounds)


def python(settings: Mapping[str, Any], rounds: int) -> Measured:
    program = f"from unswayed import Agent; Agent(out='run', **{dict(settings)!r}).learn()"
    return in_new_folders(["-c", program], rounds)


def start_up(settings: Mapping[str, Any], rounds: int) -> Measured:
    """From the command to the end of its first update. A first round warms the caches."""
    first, *others = command(settings, rounds + 1, UNTIL_FIRST_UPDATE).seconds
    return Measured(others, {"first round s": first})


def exit_after_first_update() -> None:
    from unswayed.buffers.base import Buffer

    Buffer.updated = lambda self: os._exit(0)  # type: ignore[method-assign]


def overheads(device: str) -> Measured:
    """One run, and the share of it that goes to evaluation and checkpoints."""
    from unswayed.agent import Agent
    from unswayed.training.evaluation import Evaluator

    spent = {"evaluation %": 0.0, "checkpoints %": 0.0}

    def counted(method: Callable[..., Any], name: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            start = time.perf_counter()
            result = method(*args, **kwargs)
            spent[name] += time.perf_counter() - start
            return result

        return call

    Evaluator.__call__ = counted(Evaluator.__call__, "evaluation %")  # type: ignore[method-assign]
    Agent.save = counted(Agent.save, "checkpoints %")  # type: ignore[method-assign]
    with TemporaryDirectory() as folder:
        (seconds,) = time_calls(lambda: Agent(device=device, out=folder).learn(), 1, 1)
    return Measured([seconds], {name: 100 * part / seconds for name, part in spent.items()})


def long_run(device: str, replay_size: int = 5000) -> Measured:
    """Ten replays' worth of 84x84 frames. Its rounds are the last nine, when the replay is full."""
    import psutil

    from unswayed.agent import Agent

    small: dict[str, Any] = {"batch_size": 8, "encoder": {"strides": (2, 2, 2)}, "eval_episodes": 0}
    agent = Agent(
        device=device, frame_size=84, replay_size=replay_size, updates_per_step=0.05, **small
    )
    seconds, megabytes = [], []
    for _ in range(10):
        seconds += [s / replay_size for s in time_calls(lambda: agent.learn(replay_size), 1, 1)]
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    figures = {
        "MB after two replays": megabytes[1],
        "MB after ten": megabytes[-1],
        "last step / second": seconds[-1] / seconds[1],
        "GB per 100,000 steps": agent.trainer.buffer.nbytes / replay_size / 1e4,
    }
    return Measured(seconds[1:], figures)


def in_new_folders(arguments: list[str], rounds: int) -> Measured:
    def run() -> None:
        with TemporaryDirectory() as folder:
            ended = subprocess.run(
                [sys.executable, *arguments], cwd=folder, capture_output=True, text=True
            )
        if ended.returncode:
            raise UnswayedError((ended.stderr.strip() or "it was killed").splitlines()[-1])

    return Measured(time_calls(run, 1, rounds))
