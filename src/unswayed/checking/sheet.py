"""Lays labelled rows of frames out as one picture."""

from contextlib import suppress
from pathlib import Path

from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from unswayed.errors import UnswayedError
from unswayed.nn.observations import Observation
from unswayed.runs.files import replacing

Rows = dict[str, Observation]
"""By label, each camera's frames: (count, 3, height, width) in [0, 1]."""

MARK = {"Software": "unswayed preview"}
TILE_HEIGHT, GAP, MARGIN, LINE = 84, 4, 16, 28


def check_sheet_path(path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise UnswayedError(f"--out names the picture, so {path} must end in .png")
    if not path.parent.is_dir():
        raise UnswayedError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists():
        with suppress(OSError), Image.open(path) as picture:
            if MARK.items() <= picture.info.items():
                return
        raise UnswayedError(f"{path} exists, and is not an earlier preview. Choose another --out.")


def write_sheet(path: Path, title: str, sections: dict[str, Rows]) -> None:
    notes = PngInfo()
    for key, value in MARK.items():
        notes.add_text(key, value)
    with replacing(path) as partial:
        draw_sheet(title, sections).save(partial, "PNG", pnginfo=notes, optimize=True)


def draw_sheet(title: str, sections: dict[str, Rows]) -> Image.Image:
    """Cameras stand side by side, each enlarged by a whole factor so that its pixels show."""
    plain, bold = _font("DejaVuSans"), _font("DejaVuSans-Bold")
    texts = [(MARGIN, MARGIN + LINE // 2, title, bold)]
    tiles: list[tuple[int, int, Image.Image]] = []
    first = next(iter(next(iter(sections.values())).values()))
    names = [*sections, *(label for rows in sections.values() for label in rows)]
    left = 2 * MARGIN + max(_width(name, bold) for name in names)
    top, lefts = MARGIN + LINE, {}
    for camera, frames in first.items():
        caption = f"{camera}, {frames.shape[2]} high and {frames.shape[3]} wide"
        texts.append((left, top + LINE // 2, caption, plain))
        lefts[camera] = left
        across = len(frames) * (_tile(frames[0]).width + GAP)
        left += max(across, _width(caption, plain)) + MARGIN
    for heading, rows in sections.items():
        texts.append((MARGIN, top + LINE // 2, heading, bold))
        top += LINE
        for label, cameras in rows.items():
            row = [
                (lefts[camera] + column * (tile.width + GAP), top, tile)
                for camera, frames in cameras.items()
                for column, tile in enumerate(map(_tile, frames))
            ]
            height = max(tile.height for *_, tile in row)
            texts.append((MARGIN, top + height // 2, label, plain))
            tiles += row
            top += height + GAP
    width = max(left - GAP, _width(title, bold) + 2 * MARGIN)
    sheet = Image.new("RGB", (width, top - GAP + MARGIN), "white")
    for x, y, tile in tiles:
        sheet.paste(tile, (x, y))
    for x, y, text, font in texts:
        ImageDraw.Draw(sheet).text((x, y), _one_line(text), "black", font, anchor="lm")
    return sheet


def _tile(frame: Tensor) -> Image.Image:
    zoom = -(-TILE_HEIGHT // frame.shape[1])
    pixels = (255 * frame).round().clamp(0, 255).byte().permute(1, 2, 0).numpy()
    return Image.fromarray(pixels.repeat(zoom, 0).repeat(zoom, 1))


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _width(text: str, font: ImageFont.FreeTypeFont) -> int:
    return round(font.getlength(_one_line(text)))


def _font(name: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", f"{name}.ttf"), 14)
