"""Times a call, in several rounds."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Measured:
    seconds: list[float]
    """Per call, in each round."""
    figures: dict[str, float] = field(default_factory=dict)
    """Whatever else was found on the way."""


def time_calls(
    call: Callable[[], object], calls: int, rounds: int, device: str = "cpu"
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
