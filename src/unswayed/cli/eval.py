"""`unswayed eval`"""

import json
from pathlib import Path
from statistics import pstdev

import tyro

from unswayed.agent import Agent
from unswayed.cli.flags import JsonFlag, server
from unswayed.errors import UnswayedError
from unswayed.runs.pictures import check_clip_path, write_clip


def evaluate(
    run: Path,
    /,
    env: str | None = None,
    background: str | None = None,
    levels: str | None = None,
    weather: str | None = None,
    scenery: str | None = None,
    episodes: int | None = None,
    video: Path | None = None,
    adapt: bool = True,
    method: str | None = None,
    encoder: str | None = None,
    carla_host: str | None = None,
    carla_port: int | None = None,
    device: str = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Score a trained agent. The run's folder is left as it is.

    Args:
        run: A run folder, a checkpoint or a policy file.
        env: Another env to score it on, or the run's own, if its name imports code.
        background: none, simple, photos, or a video, an image or a folder. By default the one
            that the agent trained on.
        levels: On Procgen: train (the default), validation, test or full.
        weather: In driving: changing, dbc, clear, dusk or storm. By default that of training.
        scenery: Any of those three, whichever the env takes.
        episodes: By default as many as in the run's own evaluations.
        video: A new file for a clip of the first episodes.
        adapt: Whether a method that adapts within an episode, as PAD does, may do so.
        method: The run's module:Class, if it is your own and it adapts.
        encoder: The run's module:Class, if it is your own. A checkpoint alone imports no code.
        carla_host: By default the run's.
        carla_port: By default the run's.
        device: auto, cpu, cuda or cuda:N.
        as_json: Print one JSON object.
    """
    if video:
        check_clip_path(video)
        if video.exists():
            raise UnswayedError(f"{video} exists already. Choose another --video.")
    carla = server(carla_host, carla_port)
    with Agent.load(run, device=device, method=method, encoder=encoder, carla=carla) as agent:
        if video and agent.settings.from_state:
            raise UnswayedError("this agent acts on the state, so it has no frames for --video")
        result = agent.evaluate(
            background,
            episodes,
            env=env,
            levels=levels,
            weather=weather,
            scenery=scenery,
            adapt=adapt,
        )
    cut = sum("cut" in summary for summary in result.summaries)
    used = agent.used
    summaries = {"episodes": result.summaries} if result.means else {}
    if as_json:
        about = {"env": agent.settings.env, "frames": agent.frames, "condition": result.condition}
        scores = {"mean_return": result.mean_return, "returns": result.returns}
        print(
            json.dumps(
                about
                | {"exposure": result.exposure, "adapted": result.adapted, "cut": cut, "used": used}
                | scores
                | summaries
            )
        )
    else:
        remark = f"{result.exposure}, adapted" if result.adapted else result.exposure
        print(
            f"{agent.settings.env} on {result.condition} ({remark}): "
            f"return {result.mean_return:.1f}, "
            f"deviation {pstdev(result.returns):.1f} over {len(result.returns)} episodes"
        )
        if used:
            print(f"Its training used more than pixels and reward: {', '.join(used)}.")
        if cut:
            print(f"{cut} of them had not ended, and were cut. The setting eval_steps says when.")
        if result.means:
            print(", ".join(f"{k.rpartition('/')[2]} {v:.3g}" for k, v in result.means.items()))
    if video:
        write_clip(video, result.clip, result.fps)


def main(arguments: list[str]) -> None:
    tyro.cli(evaluate, args=arguments, prog="unswayed eval")
