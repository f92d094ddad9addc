"""Times a call, in several rounds."""

import time
from collections.abc import Callable

Timings = dict[str, list[float]]
"""By name, the seconds per call in each round."""


def time_calls(
    call: Callable[[], object], calls: int, device: str = "cpu", rounds: int = 5
) -> list[float]:
    def now() -> float:
        if device != "cpu":
            import torch

            torch.cuda.synchronize(device)
        return time.perf_counter()

    seconds = []
    for _ in range(rounds):
        start = now()
        for _ in range(calls):
            call()
        seconds.append((now() - start) / calls)
    return seconds
