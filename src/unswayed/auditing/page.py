"""An audit's folder: a page with a picture and a clip of each condition, and its numbers."""

import json
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from unswayed.analysis.output import check_free, write_files
from unswayed.analysis.tables import Table, cells
from unswayed.auditing.results import Audit
from unswayed.envs.ids import label_of

PAGE, NUMBERS = "index.html", "audit.json"


def check_out(out: Path) -> None:
    check_free(out, [PAGE, NUMBERS], "audit")


def write_page(out: Path, found: Audit) -> None:
    lines = found.lines(found.conditions)
    table = Table(
        "audit",
        "Audit",
        f"{found.summary} {found.note}",
        [cells(*line) for line in lines],
        text_columns=2,
    )
    made: dict[str, str | bytes] = {"table.md": table.markdown(), "table.tex": table.latex()}
    worst = max(abs(score.loss.value) for score in found.conditions.values()) or 1
    cards = []
    for rank, (line, score) in enumerate(zip(lines[1:], found.conditions.values(), strict=True)):
        stem = f"{rank:02}-{label_of(score.trial.name)}"
        picture, clip = f"pictures/{stem}.png", f"clips/{stem}.mp4"
        made |= {picture: score.played.picture, clip: score.played.clip}
        bar = round(100 * max(score.loss.value, 0) / worst)
        broken = score.breaks(found.clean)
        cards.append({"line": line, "picture": picture, "clip": clip, "bar": bar, "broken": broken})
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    made[PAGE] = template.render(found=found, header=lines[0], cards=cards)
    made[NUMBERS] = json.dumps(found.to_json(), indent=1)
    write_files(out, made, "audit")
