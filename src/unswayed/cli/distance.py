"""`unswayed distance`"""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

import tyro
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from unswayed.agent import Agent
from unswayed.analysis.latent_distance import latent_distances
from unswayed.analysis.marks import footnote, mark, used_by
from unswayed.cli.flags import JsonFlag, server
from unswayed.envs.driving import open_simulator
from unswayed.envs.driving.family import Driving
from unswayed.envs.driving.weather import TRAINING_WEATHER, Climate
from unswayed.errors import UnswayedError
from unswayed.runs.folder import RunFolder

MOST_SCENERIES = 1000


def distance(
    runs: list[Path],
    /,
    relative_to: Path | None = None,
    weather: str = TRAINING_WEATHER,
    sceneries: int = 50,
    encoder: str | None = None,
    carla_host: str | None = None,
    carla_port: int | None = None,
    device: str = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Measure how far the latents of driving agents move when only the scenery changes.

    Args:
        runs: Run folders or checkpoints, all of one driving env.
        relative_to: The run whose distances count as 1. By default the first.
        weather: What the sceneries are drawn from: changing, dbc, clear, dusk or storm.
        sceneries: How many each state is drawn under.
        encoder: The runs' module:Class, if it is your own.
        carla_host: By default the first run's.
        carla_port: By default the first run's.
        device: auto, cpu, cuda or cuda:N.
        as_json: Print one JSON object.
    """
    if not runs:
        raise UnswayedError("name at least one run")
    if not 2 <= sceneries <= MOST_SCENERIES:
        raise UnswayedError(f"sceneries must be from 2 to {MOST_SCENERIES}, got {sceneries}")
    climate, chosen = Climate.named(weather), (relative_to or runs[0]).resolve()
    if relative_to and chosen not in (run.resolve() for run in runs):
        runs = [*runs, relative_to]
    carla = server(carla_host, carla_port)
    agents = [Agent.load(run, device=device, encoder=encoder, carla=carla) for run in runs]
    s = agents[0].settings
    for run, agent in zip(runs, agents, strict=True):
        if not isinstance(agent.conditions.family, Driving) or agent.settings.env != s.env:
            raise UnswayedError(
                f"the runs must be of one driving env, and {run} is of {agent.settings.env}"
            )
    size = max(agent.settings.render_size for agent in agents)
    with closing(open_simulator(s.env, 1, size, "cpu", s.carla)) as simulator:
        found = latent_distances(agents, simulator, climate, sceneries)
    unit = [run.resolve() for run in runs].index(chosen)
    rows: list[dict[str, Any]] = [
        {
            "run": str(run),
            "used": used_by(agent.settings, RunFolder(run).status()),
            "place": place,
            "distance": own.raw,
            "normalised": own.over(distances[unit].raw),
            "to_between_states": own.over(own.between_states),
        }
        for place, distances in found.items()
        for run, agent, own in zip(runs, agents, distances, strict=True)
    ]
    if as_json:
        print(json.dumps({"env": s.env, "weather": weather, "sceneries": sceneries, "rows": rows}))
        return
    table = Table("place", "run", "distance", "normalised", "/ between states", box=box.SIMPLE_HEAD)
    table.columns[1].overflow = "fold"
    labels = [row["run"] + mark(row["used"]) for row in rows]
    for label, row in zip(labels, rows, strict=True):
        _, _, place_name, *figures = row.values()
        shown = ("collapsed" if figure is None else f"{figure:.2f}" for figure in figures)
        table.add_row(str(place_name), Text(label), *shown)
    table.caption = footnote(labels).strip()
    Console().print(table)


def main(arguments: list[str]) -> None:
    tyro.cli(distance, args=arguments, prog="unswayed distance")
