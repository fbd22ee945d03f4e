"""A report's page, and the files beside it."""

import importlib.metadata
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

import jinja2

from kinitro.errors import UsageError, one_line
from kinitro.runs import wording
from kinitro.runs.blind import blind_notes
from kinitro.runs.caveats import caveats
from kinitro.runs.disclosure import shown_option
from kinitro.runs.entries import Mismatch
from kinitro.runs.output import replacing, subfolder
from kinitro.runs.report.standings import Standing
from kinitro.runs.summary import Level

_GENERATOR = '<meta name="generator" content="kinitro report">'
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"words": wording, "shown_option": shown_option}
_TEMPLATES.filters |= {"one_line": one_line}


@dataclass
class Page:
    path: Path
    standings: Sequence[Standing]
    mismatches: Sequence[Mismatch]
    seeds: bool
    downloads: list[str] = field(default_factory=list)
    video_notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Now, since a run may go on while its videos are made.
        runs = dict.fromkeys(each.entry.run for each in self.standings)
        self.results_hashes = {run: run.results_sha256() for run in runs}

    def link(self, name: str) -> str:
        """Where a file of this report goes, from the page's folder."""
        if self.path.name == "index.html":
            return name
        return f"{re.sub(r'[^A-Za-z0-9_-]', '_', self.path.stem)}_files/{name}"

    def place(self, name: str) -> Path:
        *folders, file = self.link(name).split("/")
        return reduce(subfolder, folders, self.path.parent) / file

    def clear(self) -> None:
        """Remove the files of an earlier report here, which may hold seeds. Leave all others."""
        if not self.path.exists():
            return
        earlier = self.path.read_text(encoding="utf-8", errors="replace")
        if _GENERATOR not in earlier:
            raise UsageError(f"{self.path} is not a report of kinitro's; choose another --out")
        own = rf'(?:href|src|poster)="{re.escape(self.link(""))}((?:videos/)?\w[\w.-]*)"'
        for name in re.findall(own, earlier):
            self.place(name).unlink(missing_ok=True)

    def write(self) -> None:
        runs = list(self.results_hashes)
        rows = [row for each in self.standings for row in each.rows.values()]
        families: dict[str, dict[str, None]] = {}
        for name, family in (item for run in runs for item in run.plan.families.items()):
            families.setdefault(name, {}).update(dict.fromkeys(family.env_ids))
        tasks: list[tuple[Level, str]] = []
        for name, env_ids in families.items():
            if len(env_ids) > 1:
                tasks.append(("family", name))
            tasks += [("id", env_id) for env_id in env_ids]
        html = _TEMPLATES.get_template("page.html").render(
            vars(self),
            runs=runs,
            caveats=caveats([each.entry for each in self.standings]),
            # Exports of one round share its plan hash.
            all_entrants=sum({run.plan_sha256: run.round_size for run in runs}.values()),
            families=families,
            tasks=tasks,
            any_blind=any(row.blind_rate is not None for row in rows),
            blind_notes=dict.fromkeys(note for run in runs for note in blind_notes(run.plan)),
            partial_credit=any(row.mean_score != row.success_rate for row in rows),
            version=importlib.metadata.version("kinitro"),
        )
        with replacing(self.path) as partial:
            partial.write_text(html, encoding="utf-8")
