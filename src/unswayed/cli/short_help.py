"""The help of `train` and `distill`: examples, and the flags that most runs need."""

from collections.abc import Mapping, Sequence
from textwrap import fill

from unswayed.cli.settings_flags import as_typed
from unswayed.settings.fields import Settings, flatten

WIDTH, INDENT = 80, 28

Flags = Mapping[str, str]
"""A few words on each flag, by the flag as it is typed."""

TASK: Flags = {
    "--env ID": "demo/chase, dmc/walker-walk, procgen/coinrun, drive/highway, a Gymnasium id, or "
    "file.py:function that builds your env",
    "--background NAME": "training's scenery: none, simple, photos, or your videos or images",
    "--test-background NAME": "one or more unseen sceneries to evaluate on",
}
RUN: Flags = {
    "--preset NAME": "quick for a CPU, paper for the published set-up, or best",
    "--frames N": "the budget, in simulator frames",
    "--seed N": "fixes every random draw",
    "--eval-every N": "frames between evaluations",
    "--eval-episodes N": "episodes in each condition",
    "--device NAME": "auto, cpu, cuda or cuda:N",
    "--name LABEL": "what reports call this run",
    "--out FOLDER": "the run folder, by default one under runs/",
    "--config FILE": "a TOML file of settings, which flags override",
    "--help-all": "list every setting, with its value",
}


def short_help(
    command: str, description: str, examples: Sequence[str], learning: Flags, shown: Settings
) -> str:
    """`shown` holds the values that it gives as defaults."""
    values = flatten(shown.model_dump())

    def line(flag: str, about: str) -> str:
        value = values.get(flag.split()[0].removeprefix("--").replace("-", "_"))
        default = "" if value in (None, ()) else f" [{as_typed(value)}]"
        first = f"  {flag}".ljust(INDENT)
        return fill(
            about + default,
            WIDTH,
            initial_indent=first,
            subsequent_indent=" " * INDENT,
            break_on_hyphens=False,
        )

    sections = {"The task": TASK, "How it learns": learning, "The run": RUN}
    return "\n\n".join(
        [
            f"usage: unswayed {command} [OPTIONS]",
            fill(f"{description} Defaults are in brackets.", WIDTH),
            "\n".join(["Examples:", *(f"  unswayed {command} {x}".rstrip() for x in examples)]),
            *(
                "\n".join([f"{title}:", *(line(*flag) for flag in flags.items())])
                for title, flags in sections.items()
            ),
        ]
    )
