"""The learning curve and the clips that a finished run leaves."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import av
import numpy as np

from unswayed.errors import UnswayedError
from unswayed.runs.files import replacing
from unswayed.runs.logs import History
from unswayed.runs.scores import scores_by_condition

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLIP_CODECS = {".mp4": "libx264", ".mov": "libx264", ".mkv": "libx264", ".webm": "libvpx-vp9"}
CLIP_HEIGHT, CLIP_WIDTH = 336, 840


def check_clip_path(path: Path) -> None:
    if path.suffix.lower() not in CLIP_CODECS:
        raise UnswayedError(f"the name {path} must end in one of {' '.join(CLIP_CODECS)}")
    if not path.parent.is_dir():
        raise UnswayedError(f"cannot write {path}: there is no folder {path.parent}")


def write_clip(path: Path, pictures: Sequence[np.ndarray], fps: float) -> None:
    # An even zoom keeps pixels sharp and gives the even sides that the codecs need.
    height, width, _ = pictures[0].shape
    zoom = 2 * max(1, min(CLIP_HEIGHT // height, CLIP_WIDTH // width) // 2)
    rate = Fraction(fps).limit_denominator(100)
    with replacing(path) as partial, av.open(str(partial.absolute()), "w") as container:
        codec = CLIP_CODECS[path.suffix.lower()]
        options = {"preset": "veryfast"} if codec == "libx264" else {}
        stream = container.add_stream(codec, rate, options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.height, stream.codec_context.width = zoom * height, zoom * width
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(picture.repeat(zoom, 0).repeat(zoom, 1), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_curve(path: Path, history: History, title: str, remarks: dict[str, str]) -> None:
    from matplotlib.figure import Figure  # Slow to import, and needed only at the end.

    scores = scores_by_condition(history["eval"])
    rated = any(score.success for each in scores.values() for score in each.values())
    rated |= any("success" in row for row in history["train"])
    figure = Figure(figsize=(7, 6.5 if rated else 4), layout="constrained")
    panels = figure.subplots(1 + rated, sharex=True, squeeze=False)[:, 0]
    for axes, column in zip(panels, ("return", "success"), strict=False):
        rows = [row for row in history["train"] if column in row]
        axes.plot([row["frames"] for row in rows], [row[column] for row in rows], color="0.75")
    for index, by_frames in enumerate(scores.values()):
        returns = {
            frames: (s.mean_return, s.mean_return - s.deviation, s.mean_return + s.deviation)
            for frames, s in by_frames.items()
        }
        _band(panels[0], returns, f"C{index}")
        if rates := {frames: s.success for frames, s in by_frames.items() if s.success}:
            _band(panels[1], {at: (r.rate, r.low, r.high) for at, r in rates.items()}, f"C{index}")
    labels = ["training episodes", *(f"{name} ({remarks[name]})" for name in scores)]
    for text in panels[0].legend(panels[0].lines, labels).get_texts():
        text.set_parse_math(False)
    panels[0].set_title(title, parse_math=False, wrap=True)
    panels[0].set(ylabel="return (mean and deviation)")
    if rated:
        panels[1].set(ylabel="success rate (with 95% interval)", ylim=(-0.03, 1.03))
    panels[-1].set(xlabel="frames")
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120)


def _band(axes: "Axes", points: dict[int, tuple[float, float, float]], colour: str) -> None:
    """Takes a value, its lower bound and its upper bound by frames."""
    middle, low, high = zip(*points.values(), strict=True)
    axes.plot(list(points), middle, marker="o", markersize=4, color=colour)
    axes.fill_between(list(points), low, high, color=colour, alpha=0.15)
    if len(points) == 1:  # Its band has no width.
        axes.vlines(list(points), low, high, color=colour, alpha=0.4)
