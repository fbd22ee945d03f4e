"""Writes a report, and starts workers for its videos."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from kinitro.errors import KinitroError, UsageError, one_line
from kinitro.host.concurrency import blocking
from kinitro.host.runtimes import RuntimeOptions, open_runtime
from kinitro.host.scoring.older_runs import identified_async
from kinitro.host.showing.replay import View, film, require_actions
from kinitro.host.workers.reopen import Reopened, reopen
from kinitro.runs.entries import RunLike, entries_of, mismatches
from kinitro.runs.output import default_folder, replacing, subfolder
from kinitro.runs.picking import file_stem, worth_watching
from kinitro.runs.report.export import write_episodes, write_summary
from kinitro.runs.report.page import Page
from kinitro.runs.report.standings import Clip, Standing, standings_of
from kinitro.runs.store import Run, StoredEpisode
from kinitro.runs.video import jpeg, writing

log = logging.getLogger("kinitro")
_MAX_FPS = 40
_VIDEOS = 6
_NO_VIDEOS = "Videos are left out, since they show the scenes. --seeds or --videos N adds them."


async def report_async(
    runs: RunLike | Sequence[RunLike],
    *,
    out: str | os.PathLike[str] | None = None,
    csv: bool = False,
    seeds: bool = False,
    videos: int | None = None,
    size: str | int | None = None,
    cameras: Sequence[str] = (),
    entrants: Sequence[str] = (),
    vary: Iterable[str] = (),
    runtime: str | RuntimeOptions = "process",
    families: Sequence[str] = (),
    on_video: Callable[[int, int], None] | None = None,
) -> Path:
    """Write a report, and give its page's path. The arguments are `kinitro report`'s."""
    if videos is None:
        note = _NO_VIDEOS
        videos = _VIDEOS if seeds or size is not None or cameras else 0
        if not videos:
            log.info(note)
    else:
        note = "Videos were turned off."
    if videos < 0:
        raise UsageError(f"videos cannot be negative, got {videos}")
    view = View(None if size is None else str(size), cameras, max_fps=_MAX_FPS)
    entries = entries_of(await identified_async(runs, runtime, families), entrants)
    found = mismatches(entries, vary)
    refused = [each for each in found if not each.permitted]
    for each in refused:
        log.warning("Nobody is ranked: %s. --vary %s permits it.", each.detail, each.name)
    if out is None:
        alone = len({entry.run for entry in entries}) == 1
        out = default_folder(entries[0].run, "report") if alone else subfolder(Path(), "report")
    path = Path(out) if Path(out).suffix.lower() == ".html" else Path(out, "index.html")
    page = Page(path, standings_of(entries, ranked=not refused, seeds=seeds), found, seeds)
    page.downloads = [page.link("episodes.csv"), page.link("summary.csv")] if csv else []
    page.video_notes = ["The videos were not finished." if videos else note]
    if videos:
        page.place("videos/")  # Refuse a link there before anything is removed or written.
    with writing(path):
        page.clear()
        page.write()
        if csv:
            as_given = sorted(page.standings, key=lambda each: entries.index(each.entry))
            write_episodes(page.place("episodes.csv"), as_given, seeds)
            write_summary(page.place("summary.csv"), page.standings)
    if videos:
        try:
            await _Crew(page, view, videos, on_video).work(runtime, families)
            page.video_notes.pop(0)
        finally:
            with writing(path):
                page.write()
    return path


report = blocking(report_async)


class _Crew:
    """Makes a page's videos. Whatever it cannot make, the page says."""

    def __init__(
        self, page: Page, view: View, count: int, on_video: Callable[[int, int], None] | None
    ) -> None:
        self._page = page
        self._view = view
        self._on_video = on_video
        self._wanted = [
            (standing, stored)
            for standing in page.standings
            for stored in worth_watching(standing.entry, count)
        ]
        self._tried = 0

    async def work(self, runtime: str | RuntimeOptions, families: Sequence[str]) -> None:
        if not self._wanted:
            self._page.video_notes.append("No episode has been scored, so there is none to show.")
        batches: dict[tuple[Run, str], list[int]] = defaultdict(list)
        # By id, so that each simulator is loaded once.
        for number, (standing, stored) in sorted(
            enumerate(self._wanted), key=lambda item: item[1][1].slot.env_id
        ):
            batches[standing.entry.run, stored.slot.family].append(number)
        for (run, family), numbers in batches.items():
            place = open_runtime(runtime)
            try:
                require_actions(run, family)
                async with place, reopen(run, family, place, 1, families) as reopened:
                    for number in numbers:
                        await self._film(number, *self._wanted[number], reopened)
            except KinitroError as error:
                self._note(f"Videos of {family} could not be made", error)

    async def _film(
        self, number: int, standing: Standing, stored: StoredEpisode, reopened: Reopened
    ) -> None:
        run, page = standing.entry.run, self._page
        name = f"videos/{number:03}-{file_stem(run, stored)}"
        try:
            video = await film(run, stored, reopened, self._view, page.place(f"{name}.mp4"))
            with writing(poster := page.place(f"{name}.jpg")), replacing(poster) as partial:
                partial.write_bytes(jpeg(video.last_frame))
        except UsageError:
            raise  # A wrong camera or size, which the family's other episodes would refuse too.
        except KinitroError as error:
            self._note(f"No video of {stored.slot} by {standing.entry.label}", error)
        else:
            links = page.link(f"{name}.mp4"), page.link(f"{name}.jpg")
            standing.clips.append(Clip(number, stored, *links, video.caveat))
        self._tried += 1
        if self._on_video:
            self._on_video(self._tried, len(self._wanted))

    def _note(self, what: str, error: KinitroError) -> None:
        log.warning("%s: %s", what, error)
        # A worker's log, in the lines that follow, is not for publishing.
        cause = str(error).partition("\n")[0].removesuffix(". The log ends:")
        self._page.video_notes.append(one_line(f"{what}: {cause}"))
