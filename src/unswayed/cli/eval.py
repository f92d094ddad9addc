"""`unswayed eval`"""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from statistics import pstdev
from typing import TYPE_CHECKING, Any

from unswayed.cli.policy_flags import PolicyFlags, parse
from unswayed.errors import UnswayedError
from unswayed.intervals import SuccessRate
from unswayed.runs.pictures import check_clip_path, write_clip

if TYPE_CHECKING:
    from unswayed.training.evaluation import Evaluation


@dataclass(frozen=True)
class EvalFlags(PolicyFlags):
    """Score a policy. A run's folder is left as it is."""

    video: Path | None = None
    """A new file for a clip of the first episodes."""
    adapt: bool = True
    """Whether a method that adapts within an episode, as PAD does, may do so."""


def main(arguments: list[str]) -> None:
    flags, subject = parse(EvalFlags, "eval", arguments)
    if video := flags.video:
        check_clip_path(video)
        if video.exists():
            raise UnswayedError(f"{video} exists already. Choose another --video.")
    # What an env or a policy prints must not spoil the JSON.
    with redirect_stdout(sys.stderr), subject.open() as agent:
        if video and agent.settings.from_state:
            raise UnswayedError("this agent acts on the state, so it has no frames for --video")
        result = agent.evaluate(episodes=flags.episodes, adapt=flags.adapt, **subject.where)
    if flags.as_json:
        about = {"env": agent.settings.env, "frames": agent.frames, "used": agent.used}
        print(json.dumps(about | _as_json(result)))
    elif result.actions:
        _print_error(result)
    else:
        _print(result, agent.settings.env, agent.used)
    if video:
        write_clip(video, result.clip, result.fps)


def _as_json(result: "Evaluation") -> dict[str, Any]:
    names = "condition", "exposure", "adapted", "cut", "mean_return", "returns"
    values = {name: getattr(result, name) for name in names}
    if success := SuccessRate.of(result.successes):
        values |= success.columns()
    return values | ({"episodes": result.summaries} if result.means else {})


def _print_error(result: "Evaluation") -> None:
    print(
        f"{result.condition} ({result.exposure}): error {result.means['error']:.3f} over "
        f"{len(result.returns)} recorded episodes. Repeating the last action has "
        f"{result.means['repeat_error']:.3f}."
    )


def _print(result: "Evaluation", env: str, used: tuple[str, ...]) -> None:
    remark = f"{result.exposure}, adapted" if result.adapted else result.exposure
    print(
        f"{env} on {result.condition} ({remark}): return {result.mean_return:.1f}, "
        f"deviation {pstdev(result.returns):.1f} over {len(result.returns)} episodes"
    )
    if success := SuccessRate.of(result.successes):
        print(f"success {success}")
    if used:
        print(f"Its training used more than pixels and reward: {', '.join(used)}.")
    if result.cut:
        print(
            f"{result.cut} of them had not ended, and were cut. The setting eval_steps says when."
        )
    if means := {name: mean for name, mean in result.means.items() if name != "success"}:
        print(", ".join(f"{name.rpartition('/')[2]} {mean:.3g}" for name, mean in means.items()))
