"""Checks of an env by a little random play, through the code that a run steps it with."""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice
from statistics import fmean, median

from unswayed.checking.findings import Finding
from unswayed.checking.playing import play
from unswayed.nn.observations import Spec
from unswayed.settings.fields import Settings
from unswayed.training.stepper import Stepper

FEWEST_STEPS, MOST_SECONDS = 50, 30
REPEATED_STEPS = 10
LARGE_READING = 100


@dataclass
class Record:
    """What one stretch of play showed."""

    seconds: list[float] = field(default_factory=list)
    frames: list[int] = field(default_factory=list)
    rewards: list[list[float]] = field(default_factory=list)
    digests: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    spans: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """The least and greatest value of each input at each step."""
    first_end: int | None = None

    @classmethod
    def of(cls, stepper: Stepper, spec: Spec, seed: int, most_steps: int) -> "Record":
        """Plays until an episode has ended, within the limits on steps and time."""
        record, steps = cls(), play(stepper, spec, seed)
        last = time.perf_counter()
        for count, step in enumerate(islice(steps, most_steps), 1):
            record.seconds.append(time.perf_counter() - last)
            record.frames.append(int(step.frames.sum()))
            record.rewards.append(step.reward.tolist())
            for name, part in step.arrival.items():
                record.digests[name].append(zlib.crc32(part.cpu().numpy().tobytes()))
                record.spans[name] += [part.min().item(), part.max().item()]
            if record.first_end is None and step.ended.any():
                record.first_end = count
            enough = record.first_end and count >= FEWEST_STEPS
            if enough or (count >= REPEATED_STEPS and sum(record.seconds) > MOST_SECONDS):
                break
            last = time.perf_counter()
        return record


def check_inputs(record: Record, spec: Spec, s: Settings) -> Iterator[Finding]:
    steps = len(record.seconds)
    for name in (*spec.cameras, *spec.vectors):
        span = record.spans[name]
        low, high, still = min(span), max(span), len(set(record.digests[name])) == 1
        check = "frames" if name in spec.cameras else "readings"
        if name in spec.cameras and (high <= 2 or low == high):
            found = f"{name} is {'black' if high <= 2 else 'blank'} in all {steps} steps"
            fix = "See that the env draws without a display, and that its space has the true range."
            yield Finding(check, "warning", found, fix)
        elif still and name in spec.cameras:
            fix = "See that the env draws anew at each step, and look at unswayed preview."
            yield Finding(check, "warning", f"{name} never changed in {steps} steps", fix)
        elif still:
            yield Finding(check, "note", f"{name} never changed in {steps} steps")
        elif name in spec.vectors and not s.normalise_readings and max(-low, high) > LARGE_READING:
            fix = "The networks read it as it is. Scale it, or give --normalise-readings."
            yield Finding(check, "warning", f"{name} ranged from {low:.3g} to {high:.3g}", fix)
        else:
            yield Finding(check, "ok", f"{name} changes, from {low:.3g} to {high:.3g}")


def check_episodes(record: Record, s: Settings) -> Iterator[Finding]:
    steps, rewards = len(record.seconds), [reward for row in record.rewards for reward in row]
    if min(rewards) == max(rewards):
        found = f"always {rewards[0]:.3g} in {steps} random steps"
        yield Finding("rewards", "note", found, "A sparse reward may need a larger budget.")
    else:
        yield Finding("rewards", "ok", f"from {min(rewards):.3g} to {max(rewards):.3g}")
    if record.first_end:
        yield Finding("episodes", "ok", f"the first ended after {record.first_end} steps")
    else:
        fix = "If they have no end, give them one: --episode-steps N. Or wait longer: --steps N."
        yield Finding("episodes", "warning", f"none ended in {steps} random steps", fix)
    step = median(record.seconds)
    whole = timedelta(seconds=round(step * s.frames / fmean(record.frames)))
    found = f"{1000 * step:.1f} ms a step, so {s.frames:,} frames take {whole} before any learning"
    yield Finding("speed", "ok", found)


def check_seeding(first: Record, stepper: Stepper, spec: Spec, seed: int) -> Iterator[Finding]:
    again = Record.of(stepper, spec, seed, min(REPEATED_STEPS, len(first.seconds)))
    steps = len(again.seconds)
    differing = [
        name for name, seen in again.digests.items() if seen != first.digests[name][:steps]
    ]
    differing += ["rewards"] if again.rewards != first.rewards[:steps] else []
    if differing:
        found = f"the same seed and actions gave other {' and '.join(differing)}"
        fix = (
            "Runs will not repeat, and conditions will be scored on different episodes. In your "
            "own env, call super().reset(seed=seed) and draw only from self.np_random."
        )
        yield Finding("seeding", "warning", found, fix)
    else:
        yield Finding("seeding", "ok", f"the same seed and actions gave the same {steps} steps")
