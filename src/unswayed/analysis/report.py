"""Puts a report together."""

from collections.abc import Sequence
from pathlib import Path

from unswayed.analysis import results
from unswayed.analysis.choice import Request, choose
from unswayed.analysis.clips import reels_of
from unswayed.analysis.document import PAGE, Section, document_files
from unswayed.analysis.figures import curves_figure, drawing, ranking_figure, styles_of
from unswayed.analysis.marks import marked
from unswayed.analysis.output import check_free, write_files
from unswayed.analysis.ranking import rank, scales_of
from unswayed.analysis.sheets import sheets
from unswayed.analysis.study import Study
from unswayed.errors import unknown

RANKING = (
    "IQM is the mean of the middle half of all runs' normalised returns. P is the probability of "
    "improvement: the chance that a run of that row beats one of the baseline's, on a random task. "
    "With only a few runs of a few tasks, these intervals are too narrow."
)


def write_report(
    folders: Sequence[Path], out: Path, baseline: str | None = None, agents: Request | None = None
) -> Study:
    check_free(out, [PAGE])
    study = Study.of(folders)
    if baseline is not None and baseline not in study.rows:
        raise unknown("baseline", baseline, study.rows)
    scales, styles = scales_of(study), styles_of(study.rows)
    rankings = [rank(block, scales, baseline) for block in study.blocks]
    runs = Section("Runs", parts=[results.tasks_table(study, scales)])
    runs.parts += [results.left_out_table(study)] if study.left_out else []
    gaps = [results.gaps_table(study, block) for block in study.blocks if not block.seen]
    reels, about_reels = reels_of(study)
    data = sheets(study, rankings)
    with drawing():
        inside = _inside_agents(study, agents or Request(), baseline, data)
        ranked = Section("Ranking", [RANKING])
        for ranking in rankings:
            ranked.parts += [results.ranking_table(ranking), ranking_figure(ranking, styles)]
        sections = [
            Section("Returns", parts=[results.returns_table(block) for block in study.blocks]),
            Section("Learning curves", parts=[curves_figure(b, styles) for b in study.blocks]),
            Section(
                "Generalisation gaps", [] if gaps else ["No run has a test condition."], [*gaps]
            ),
            ranked,
            Section("Clips", [about_reels], [*reels]),
            inside,
            runs,
        ]
    write_files(out, document_files(summary(study), sections) | data)
    return study


def _inside_agents(
    study: Study, request: Request, baseline: str | None, data: dict[str, str]
) -> Section:
    """Returns the section on latents and pixels, and adds its CSV file to `data`."""
    chosen, note = choose(study, request, baseline)
    section = Section("Inside the agents", [note])
    if not chosen:
        return section
    from unswayed.analysis import insights, inspection  # Only now is torch needed.

    found = inspection.inspect(chosen, request.env, request.encoder)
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
    def counted(count: int, what: str) -> str:
        return f"{count} {what}{'' if count == 1 else 's'}"

    text = (
        f"{counted(len(study.runs), 'run')} in {counted(len(study.rows), 'row')}, "
        f"on {counted(len(study.tasks), 'task')}."
    )
    if rows := marked(study.rows):
        text += f" Trained on more than pixels and reward: {'; '.join(rows)}."
    return text + (f" Left out: {counted(len(study.left_out), 'run')}." if study.left_out else "")
