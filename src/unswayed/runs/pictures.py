"""The learning curve and the clips that a finished run leaves."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from unswayed.errors import UnswayedError
from unswayed.runs.files import replacing
from unswayed.runs.logs import History, returns_by_condition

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
        stream = container.add_stream(
            CLIP_CODECS[path.suffix.lower()], rate, {"preset": "veryfast"}
        )
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.height, stream.codec_context.width = zoom * height, zoom * width
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(picture.repeat(zoom, 0).repeat(zoom, 1), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_curve(path: Path, history: History, title: str, remarks: dict[str, str]) -> None:
    from matplotlib.figure import Figure  # Slow to import, and needed only at the end.

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    scored = [row for row in history["train"] if "return" in row]
    lines = axes.plot([r["frames"] for r in scored], [r["return"] for r in scored], color="0.75")
    labels = ["training episodes"]
    for condition, by_frames in returns_by_condition(history["eval"]).items():
        frames = list(by_frames)
        mean = np.array([np.mean(returns) for returns in by_frames.values()])
        spread = np.array([np.std(returns) for returns in by_frames.values()])
        lines += axes.plot(frames, mean, marker="o", markersize=4)
        axes.fill_between(
            frames, mean - spread, mean + spread, color=lines[-1].get_color(), alpha=0.15
        )
        labels.append(f"{condition} ({remarks[condition]})")
    for text in axes.legend(lines, labels).get_texts():
        text.set_parse_math(False)
    axes.set_title(title, parse_math=False, wrap=True)
    axes.set(xlabel="frames", ylabel="return (mean and deviation over episodes)")
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120)
