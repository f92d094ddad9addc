"""The sections of a report that look inside agents: latents, and the pixels that matter."""

from itertools import product

import numpy as np
from matplotlib import colormaps
from matplotlib.lines import Line2D
from sklearn.manifold import TSNE

from unswayed.analysis.figures import COLUMN, Picture, legend, panels, picture
from unswayed.analysis.inspection import Inspection
from unswayed.analysis.latent_distance import Distance
from unswayed.analysis.marks import footnote
from unswayed.analysis.tables import Table, as_csv, cells

MARKERS = "o^sX"


def distance_table(found: Inspection) -> tuple[Table, str]:
    """Returns the table of latent distances, and the same numbers as CSV."""
    distances = {row: Distance.of(latents) for row, latents in found.latents.items()}
    unit = next(iter(distances))
    values = [
        (row, own.raw, own.over(distances[unit].raw), own.over(own.between_states))
        for row, own in distances.items()
    ]
    lines = [cells("method", "distance", "normalised", "/ between states")]
    lines += [
        cells(row, *("collapsed" if ratio is None else f"{ratio:.2f}" for ratio in ratios))
        for row, *ratios in values
    ]
    note = (
        f"The mean L2 distance between the latents of one state under {', '.join(found.alike)}, "
        f"over {len(found.latents[unit])} states. It is normalised by that of {unit}. A collapsed "
        "encoder wins those two columns, but not the last, which divides by the distance between "
        "two states in one scenery. Each row is one run."
    ) + footnote(distances)
    header = ("method", "distance", "normalised", "to_between_states")
    return Table("latent-distance", "Latent distance", note, lines), as_csv(header, values)


def tsne_figure(found: Inspection) -> Picture:
    figure, grid = panels(list(found.latents), 2 if len(found.latents) < 7 else 3, aspect=0.9)
    for axes, latents in zip(grid, found.latents.values(), strict=True):
        points = _embedded(latents)
        colours = colormaps["turbo"](np.linspace(0.05, 0.95, len(points)))
        for state, colour in zip(points, colours, strict=True):
            axes.plot(*state.T, color=colour, linewidth=0.5, alpha=0.5)
        for scenery, marker in zip(points.swapaxes(0, 1), MARKERS, strict=False):
            axes.scatter(
                *scenery.T, 11, colours, marker=marker, edgecolors="white", linewidths=0.3, zorder=3
            )
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="0.8")
    handles = [Line2D([], [], marker=marker, color="0.4", lw=0, markersize=4) for marker in MARKERS]
    legend(figure, handles[: len(found.alike)], found.alike)
    note = (
        "As in the SPD paper's figure 3. A colour is a state, and a line joins its sceneries. "
        "Where an encoder ignores the scenery, the lines are short."
    ) + footnote(found.latents)
    return picture(figure, "t-sne", "t-SNE", note)


def maps_figure(found: Inspection) -> Picture:
    """Draws each condition's picture, and under it the map of each agent."""
    pictures = {name: states.picture for name, states in found.states.items()}
    height, width = next(iter(pictures.values())).shape[:2]
    rows = [None, *found.maps]
    if width > 2.5 * height:  # A panorama needs the column to itself.
        columns, pairs = 1, [(row, name) for name, row in product(pictures, rows)]
    else:
        columns, pairs = len(pictures) if len(pictures) > 1 else 3, [*product(rows, pictures)]
    titles = [name if row is None else row for row, name in pairs]
    figure, grid = panels(titles, columns, aspect=height / width + 0.16 * columns / COLUMN)
    for axes, (row, name) in zip(grid, pairs, strict=True):
        axes.set(xticks=[], yticks=[], frame_on=False)
        if row is None:
            axes.imshow(pictures[name], interpolation="none")
            continue
        moved = found.maps[row][name]
        share = moved / (moved.max() or 1)
        dim = axes.imshow(pictures[name].mean(2), "gray", vmin=0, vmax=330, interpolation="none")
        glow = colormaps["autumn"](share, alpha=0.85 * share)
        axes.imshow(glow, extent=dim.get_extent(), interpolation="bicubic")
        axes.set_xlabel(f"at most {moved.max():.2g}", color="0.35", labelpad=2)
    note = (
        "Each patch of the first camera is blurred in turn, in all the frames of the stack. Yellow "
        "is where that moves the action most, and the number says how far. Actions run from -1 to "
        "1, or are the chances of discrete ones. This is one state, so it is only an example."
    ) + footnote(found.maps)
    return picture(figure, "action-maps", "Which pixels move the action", note)


def _embedded(latents: np.ndarray) -> np.ndarray:
    """Returns the t-SNE points of the latents, (states, sceneries, 2)."""
    flat = latents.reshape(-1, latents.shape[2]).astype(np.float64)
    if not np.ptp(flat, axis=0).any():
        return np.zeros((*latents.shape[:2], 2))
    start = "pca" if flat.shape[1] > 1 else "random"
    tsne = TSNE(
        perplexity=min(10, len(flat) / 3), init=start, method="exact", max_iter=500, random_state=0
    )
    return tsne.fit_transform(flat).reshape(*latents.shape[:2], 2)
