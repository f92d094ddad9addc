"""A report's sections as one HTML page, as Markdown and as LaTeX."""

from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from unswayed.analysis.clips import Reel
from unswayed.analysis.figures import Picture
from unswayed.analysis.tables import LATEX_PREAMBLE, Table, as_markdown

PAGE = "index.html"


@dataclass
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    parts: list[Table | Picture | Reel] = field(default_factory=list)


def document_files(summary: str, sections: Sequence[Section]) -> dict[str, str | bytes]:
    made: dict[str, str | bytes] = {PAGE: _page(summary, sections)}
    markdown, latex = ["# Report", as_markdown(summary)], [LATEX_PREAMBLE]
    uses = Counter[str]()
    for section in sections:
        parts = [part for part in section.parts if not isinstance(part, Reel)]
        if len(parts) < len(section.parts):
            continue
        markdown += [f"## {section.title}", *map(as_markdown, section.notes)]
        for index, part in enumerate(parts):
            # Conditions that differ only in case or script would share a file.
            name = f"{'tables' if isinstance(part, Table) else 'figures'}/{part.name}"
            uses[name] += 1
            name += f"--{uses[name]}" if uses[name] > 1 else ""
            if not index or part.title != parts[index - 1].title:
                markdown.append(f"### {as_markdown(part.title)}")
            if isinstance(part, Table):
                made |= {f"{name}.md": part.markdown(), f"{name}.tex": part.latex()}
                markdown.append(part.markdown().strip())
                latex.append(f"\\input{{{name}}}\n")
            else:
                made |= {f"{name}.svg": part.svg, f"{name}.pdf": part.pdf}
                markdown += [f"![{as_markdown(part.title)}]({name}.svg)", as_markdown(part.note)]
        latex.append("\\clearpage\n")
    return made | {
        "report.md": "\n\n".join(markdown) + "\n",
        "tables.tex": "".join(latex) + "\\end{document}\n",
    }


def _page(summary: str, sections: Sequence[Section]) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    template = environment.from_string(
        (files("unswayed.analysis") / "page.html").read_text("utf-8")
    )
    return template.render(summary=summary, sections=sections)
