"""`unswayed bench`"""

import json
import sys
from dataclasses import asdict
from typing import get_args

import torch
import tyro

from unswayed.bench.cases import Part, cases
from unswayed.bench.comparisons import compare
from unswayed.cli.flags import JsonFlag
from unswayed.engine.hardware import find_device
from unswayed.errors import UnswayedError

SLOW: tuple[Part, ...] = ("sizes", "runs", "overheads", "long", "report", "rate", "recordings")


def bench(
    only: tuple[Part, ...] = (),
    everything: bool = False,
    match: str = "",
    rounds: int = 3,
    device: str = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Time the simulators, every learner and every method beside a reference.

    Args:
        only: Time just these parts. By default all but sizes, runs, overheads, long, report, rate
            and recordings.
        everything: Time those too. It takes about an hour on two cores.
        match: Time just the rows whose name holds this text.
        rounds: How often each row is timed.
        device: auto, cpu, cuda or cuda:N.
        as_json: Print one JSON object.
    """
    if not 1 <= rounds <= 100:
        raise UnswayedError(f"rounds must be from 1 to 100, got {rounds}")
    found = find_device(device)
    parts = only or [part for part in get_args(Part) if everything or match or part not in SLOW]
    chosen = [c for part in parts for c in cases(part, str(found), rounds) if match in c.name]
    if not chosen:
        raise UnswayedError(f"no row's name holds {match!r}")
    name = torch.cuda.get_device_name(found) if found.type == "cuda" else "cpu"
    machine = {"device": name, "threads": torch.get_num_threads(), "torch": torch.__version__}
    readable = sys.stderr if as_json else sys.stdout
    print(", ".join(f"{key} {value}" for key, value in machine.items()), file=readable, flush=True)
    results = []
    for result in compare(chosen):
        print(result, file=readable, flush=True)
        results.append(asdict(result))
    if as_json:
        print(json.dumps(machine | {"results": results}))


def main(arguments: list[str]) -> None:
    tyro.cli(bench, args=arguments, prog="unswayed bench")
