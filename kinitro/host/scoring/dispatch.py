"""Plays whatever a run still lacks, and stores each episode as it ends."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from kinitro.host.concurrency import together
from kinitro.host.policies.entrants import Contender
from kinitro.host.scoring.referee import Referee
from kinitro.host.scoring.schedule import Schedule
from kinitro.host.workers.fleet import Fleet
from kinitro.results import EpisodeResult
from kinitro.runs.plan import Slot
from kinitro.runs.writer import RunWriter

_YOUNG_OBJECTS = 50_000


async def dispatch(
    writer: RunWriter,
    fleets: Mapping[str, Fleet],
    contenders: Mapping[str, Contender],
    episodes_at_once: int,
    on_episode: Callable[[Slot, EpisodeResult], None] | None,
) -> None:
    for fleet in fleets.values():
        writer.keep_files(fleet.shelf.contents)
    schedule = Schedule(writer.run.plan, writer.unscored(), contenders)
    await together(
        fleet.aclose() for family, fleet in fleets.items() if not schedule.unfinished[family]
    )

    async def play(slot: Slot, fleet: Fleet) -> None:
        result = await Referee(writer, fleet, contenders[slot.entrant], slot).settle()
        writer.commit(slot, result)
        await schedule.release(slot)
        if on_episode:
            on_episode(slot, result)

    async def play_until_done() -> None:
        loaded = None
        while slot := await schedule.take(loaded):
            fleet = fleets[slot.family]
            fleet.start()
            await play(slot, fleet)
            if not schedule.unfinished[slot.family]:
                await fleet.aclose()
            loaded = slot.env_id

    with _fewer_collections():
        await together(play_until_done() for _ in range(episodes_at_once))


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """A result is thousands of short-lived lists, which would set the collector off each time."""
    young, *older = gc.get_threshold()
    if not 0 < young < _YOUNG_OBJECTS:  # As the caller wants it, or as another run has set it.
        yield
        return
    gc.set_threshold(_YOUNG_OBJECTS, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
