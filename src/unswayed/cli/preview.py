"""`unswayed preview`"""

from pathlib import Path
from typing import Any

from unswayed.cli.flags import beside_train
from unswayed.errors import UnswayedError

MOST_EPISODES = 16


def main(arguments: list[str]) -> None:
    parser = beside_train(
        "preview", "Draw what the agent will see, in each condition and augmentation."
    )
    parser.add_argument(
        "--out", type=Path, default="preview.png", metavar="FILE", help="by default %(default)s"
    )
    parser.add_argument(
        "--episodes", type=int, default=6, metavar="N", help="columns: by default %(default)s"
    )
    parser.add_argument(
        "--all", action="store_true", help="add the augmentations that the run would not use"
    )
    own, train_flags = parser.parse_known_args(arguments)
    if not 1 <= own.episodes <= MOST_EPISODES:
        raise UnswayedError(f"episodes must be from 1 to {MOST_EPISODES}, got {own.episodes}")
    draw(train_flags, own.out.expanduser(), own.episodes, own.all)


def draw(train_flags: list[str], out: Path, episodes: int, every_kind: bool) -> None:
    from unswayed.agent import Agent
    from unswayed.checking.preview import preview
    from unswayed.checking.sheet import check_sheet_path, write_sheet
    from unswayed.cli.train import parse

    s, _ = parse(train_flags)
    check_sheet_path(out)
    # So a command that is meant for a GPU can be previewed anywhere.
    on_cpu: dict[str, Any] = {"device": "cpu", "render_device": None, "engine": {"plain": True}}
    values = s.model_dump() | on_cpu
    values["eval_episodes"] = 1  # An agent opens this many test envs, to see that they fit.
    with Agent(**values) as agent:
        sections = preview(agent, episodes, every_kind)
    write_sheet(out, f"{s.title}, preset {s.preset}", sections)
    for heading, rows in sections.items():
        print(f"{heading}: {'; '.join(rows)}")
    print(f"The picture is {out}")
