"""Figures at the width of a paper's column."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from reporting import RunWriter

from unswayed.analysis import curve_figures, score_figures
from unswayed.analysis.comparisons import comparisons
from unswayed.analysis.figures import LETTER, drawing, wrapped
from unswayed.analysis.measures import RETURN
from unswayed.analysis.ranking import rank, scales_of
from unswayed.analysis.selection import Selection
from unswayed.analysis.study import Study

NAMES = [
    *(f"variant-{n}" for n in range(15)),
    "spd, encoder.centre_radius=4, sac.strong_actor=true",
]


def drawn_texts(figure, monkeypatch):
    """Returns the text, size and box of all that is really drawn, which hidden ticks are not."""
    found, draw = {}, Text.draw

    def noting(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            found[text] = text.get_text(), text.get_size(), text.get_window_extent(renderer)

    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", noting)
        FigureCanvasAgg(figure).draw()
    return list(found.values())


@pytest.mark.parametrize("names", [NAMES, NAMES[-7:]], ids=len)
def test_every_row_is_named_in_print_size_and_no_text_overlaps(names, tmp_path, monkeypatch):
    add = RunWriter(tmp_path)
    for number, name in enumerate(names):
        add(finals={"simple": 900, "photos": 50 * number}, name=name)
    for module in curve_figures, score_figures:
        monkeypatch.setattr(module, "picture", lambda figure, *_: figure)
    study = Study.of([tmp_path], Selection(conditions=("photos",)))
    with drawing():
        figures = [
            *curve_figures.curve_figures(study, RETURN),
            *score_figures.conditions_figures(*comparisons(study, RETURN)),
            score_figures.ranking_figure(rank(study.blocks[0], scales_of(study), study.baseline)),
        ]
        assert len(figures) == 3
        for figure in figures:
            texts, sizes, boxes = zip(*drawn_texts(figure, monkeypatch), strict=True)
            assert figure.get_figwidth() <= 3.3
            assert figure.get_figheight() <= 8
            assert min(sizes) >= 7
            assert {"".join(x.split()) for x in names} <= {"".join(x.split()) for x in texts}
            assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
            assert not any(a.padded(-1).overlaps(b) for a, b in combinations(boxes, 2))


@given(st.text("ab /=-_语", min_size=1, max_size=60), st.integers(8, 30))
def test_wrapping_keeps_every_letter_within_the_width(text, letters):
    lines = wrapped(text, (letters + 0.5) * LETTER).split("\n")
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert max(map(len, lines)) <= letters
