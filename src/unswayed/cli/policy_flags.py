"""The flags with which `eval` and `audit` name a policy, and where it is to play."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import tyro

from unswayed.cli.flags import JsonFlag, server
from unswayed.cli.settings_flags import Parser, add_flags, parse_flags

if TYPE_CHECKING:
    from unswayed.auditing.subject import Subject

MORE = (
    "A policy from elsewhere also takes the flags of train that describe an env, such as "
    "--action-repeat, --render-size, --cameras, --observe, --episode-steps, --eval-envs and --seed."
)


@dataclass(frozen=True)
class PolicyFlags:
    policy: tyro.conf.Positional[str]
    """A run folder, a checkpoint, a policy file, an ONNX file, module:NAME or file.py:NAME."""
    env: str | None = None
    """The env to play. One of our runs knows its own, unless its name imports code."""
    env_python: str | None = None
    """A command that starts the Python to run your env in. A checkpoint alone runs no command."""
    data: str | None = None
    """For eval and audit: a LeRobot data set to show the policy, in place of an env."""
    rate: float | None = None
    """Actions a second, in real time. By default the run's."""
    background: str | None = None
    """none, simple, photos, or a video, an image or a folder. By default that of training."""
    levels: str | None = None
    """On Procgen: train (the default), validation, test or full."""
    weather: str | None = None
    """In driving: changing, dbc, clear, dusk or storm. By default that of training."""
    scenery: str | None = None
    """Any of those three, whichever the env takes."""
    episodes: int | None = None
    """By default as many as in the run's own evaluations, or 10."""
    method: str | None = None
    """The run's module:Class, if it is your own and it adapts."""
    encoder: str | None = None
    """The run's module:Class, if it is your own. A checkpoint alone imports no code."""
    carla_host: str | None = None
    """By default the run's."""
    carla_port: int | None = None
    """By default the run's."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    as_json: JsonFlag = False
    """Print one JSON object."""


def parse[Flags: PolicyFlags](
    kind: type[Flags], command: str, arguments: list[str]
) -> tuple[Flags, "Subject"]:
    prog, about = f"unswayed {command}", f"{kind.__doc__}\n\n{MORE}"
    flags, left = tyro.cli(
        kind, args=arguments, prog=prog, description=about, return_unknown_args=True
    )
    parser = Parser(prog, add_help=False, allow_abbrev=False)
    add_flags(parser)
    settings, _ = parse_flags(parser, left)
    if carla := settings.get("carla", {}) | server(flags.carla_host, flags.carla_port):
        settings["carla"] = carla
    settings |= {n: x for n in ("env_python", "rate") if (x := getattr(flags, n)) is not None}
    from unswayed.auditing.subject import Subject  # Only now is torch needed.

    kinds = "background", "levels", "weather", "scenery"
    scenery = {name: each for name in kinds if (each := getattr(flags, name)) is not None}
    code = flags.method, flags.encoder
    return flags, Subject(
        flags.policy, flags.env, scenery, settings, *code, flags.device, flags.data
    )
