"""`unswayed bench`"""

import json
import sys
from dataclasses import asdict
from typing import get_args

import torch
import tyro

from unswayed.bench.comparisons import Part, compare
from unswayed.cli.flags import JsonFlag
from unswayed.engine.hardware import find_device


def bench(
    only: Part | None = None,
    device: str = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Time the simulator, every learner and every method beside a reference. Takes some minutes.

    Args:
        only: Time just this part.
        device: auto, cpu, cuda or cuda:N.
        as_json: Print one JSON object.
    """
    found = find_device(device)
    name = torch.cuda.get_device_name(found) if found.type == "cuda" else "cpu"
    machine = {"device": name, "threads": torch.get_num_threads(), "torch": torch.__version__}
    readable = sys.stderr if as_json else sys.stdout
    print(", ".join(f"{key} {value}" for key, value in machine.items()), file=readable, flush=True)
    results = []
    for part in [only] if only else get_args(Part):
        for result in compare(part, str(found)):
            verdict = (
                f"{result.reference}. {result.speedup:.1f}x faster"
                if result.speedup
                else result.note
            )
            line = f"{result.name}: {result.ours}. {result.reference_name}: {verdict}."
            print(line, file=readable, flush=True)
            results.append(asdict(result))
    if as_json:
        print(json.dumps(machine | {"results": results}))


def main(arguments: list[str]) -> None:
    tyro.cli(bench, args=arguments, prog="unswayed bench")
