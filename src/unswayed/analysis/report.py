"""Puts a report together."""

from collections.abc import Sequence
from pathlib import Path

from unswayed.analysis.across_conditions import conditions_table
from unswayed.analysis.across_tasks import tasks_tables
from unswayed.analysis.choice import Request, choose
from unswayed.analysis.clips import reels_of
from unswayed.analysis.comparisons import comparisons
from unswayed.analysis.curve_figures import curve_figures
from unswayed.analysis.document import PAGE, Section, document_files
from unswayed.analysis.figures import drawing
from unswayed.analysis.marks import marked
from unswayed.analysis.measures import GAP, RETURN, SUCCESS, SUCCESS_GAP, Measure
from unswayed.analysis.notes import counted
from unswayed.analysis.output import check_free, write_files
from unswayed.analysis.ranking import rank, ranking_table, scales_of
from unswayed.analysis.run_tables import run_tables
from unswayed.analysis.score_figures import conditions_figures, ranking_figure
from unswayed.analysis.selection import Selection
from unswayed.analysis.sheets import sheets
from unswayed.analysis.study import Study
from unswayed.analysis.tables import Table

RANKING = (
    "IQM is the mean of the middle half of all runs' normalised returns. P is the probability of "
    "improvement: the chance that a run of that row beats one of the baseline's, on a random task. "
    "With only a few runs of a few tasks, these intervals are too narrow."
)


def write_report(
    folders: Sequence[Path], out: Path, selection: Selection, agents: Request
) -> Study:
    check_free(out, [PAGE])
    study = Study.of(folders, selection)
    scales = scales_of(study)
    rankings = [rank(block, scales, study.baseline) for block in study.blocks]
    gaps = [*conditions_tables(study, GAP), *conditions_tables(study, SUCCESS_GAP)]
    reels, about_reels = reels_of(study)
    data = sheets(study, rankings)
    with drawing():
        inside = _inside_agents(study, agents, data)
        curves = [*curve_figures(study, RETURN), *curve_figures(study, SUCCESS)]
        tables = [ranking_table(r) for r in rankings if len(r.ranks) * len(r.tasks) > 1]
        figures = [ranking_figure(r) for r in rankings if len(r.ranks) > 1]
        sections = [
            _scores("Returns", study, RETURN),
            _scores("Success rates", study, SUCCESS),
            Section("Learning curves", parts=[*curves]),
            Section("Generalisation gaps", parts=[*gaps]),
            Section("Ranking", [RANKING] if tables else [], [*tables, *figures]),
            Section("Clips", [about_reels], [*reels]),
            inside,
            Section("Runs", parts=[*run_tables(study, scales)]),
        ]
    shown = [section for section in sections if section.notes or section.parts]
    write_files(out, document_files(summary(study), shown) | data)
    return study


def conditions_tables(study: Study, measure: Measure) -> list[Table]:
    return [conditions_table(each, study.shows_published) for each in comparisons(study, measure)]


def _scores(title: str, study: Study, measure: Measure) -> Section:
    section = Section(title, parts=[*conditions_tables(study, measure)])
    for comparison in comparisons(study, measure):
        section.parts += conditions_figures(comparison)
    section.parts += tasks_tables(study, measure)
    return section


def _inside_agents(study: Study, request: Request, data: dict[str, str]) -> Section:
    """Returns the section on latents and pixels, and adds its CSV file to `data`."""
    chosen, note = choose(study, request)
    section = Section("Inside the agents", [note])
    if not chosen:
        return section
    from unswayed.analysis import insights, inspection  # Only now is torch needed.

    found = inspection.inspect(chosen, request)
    section.notes += [f"Skipped {'; '.join(what)}: {why}" for why, what in found.skipped.items()]
    if found.latents:
        table, data["latent-distance.csv"] = insights.distance_table(found)
        section.parts += [table, insights.tsne_figure(found)]
    elif found.maps:
        section.notes.append(
            "Skipped latent distance and t-SNE: no two conditions show the same states."
        )
    if found.maps:
        section.parts.append(insights.maps_figure(found))
    return section


def summary(study: Study) -> str:
    text = (
        f"{counted(len(study.runs), 'run')} in {counted(len(study.rows), 'row')}, "
        f"on {counted(len(study.tasks), 'task')}."
    )
    if rows := marked(study.rows):
        text += f" Trained on more than pixels and reward: {'; '.join(rows)}."
    return text + (f" Left out: {counted(len(study.left_out), 'run')}." if study.left_out else "")
