"""Plays whatever a run still lacks, and stores each episode as it ends."""

import gc
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from heapq import merge

from kinitro.host.concurrency import together
from kinitro.host.policies.entrants import Contender
from kinitro.host.scoring.referee import Referee
from kinitro.host.scoring.schedule import Schedule
from kinitro.host.workers.fleet import Fleet
from kinitro.metadata import Deadlines
from kinitro.results import UNSCORED_FAULTS, EpisodeResult
from kinitro.runs.plan import Slot
from kinitro.runs.writer import RunWriter

log = logging.getLogger("kinitro")
_YOUNG_OBJECTS = 50_000
RAISING_SECONDS = 5.0
"""A running `policy.py` whose `reset` has only raised for this long has a bug, not an outage."""
HANG_SECONDS = Deadlines().action


class Dispatcher:
    """Waits out policies' outages, and with `retry_faults` plays each policy fault once more."""

    def __init__(
        self,
        writer: RunWriter,
        fleets: Mapping[str, Fleet],
        contenders: Mapping[str, Contender],
        *,
        workers: int,
        allow_dead: bool,
        retry_faults: bool,
        on_episode: Callable[[Slot, EpisodeResult], None] | None,
    ) -> None:
        self._writer = writer
        self._fleets = fleets
        self._contenders = contenders
        self._workers = workers
        self._allow_dead = allow_dead
        self._retry_faults = retry_faults
        self._on_episode = on_episode
        self._given_up: set[str] = set()
        self._to_retry: set[int] = set()
        """Positions that hold a policy fault which is to be played again."""
        if retry_faults:
            self._to_retry = {each.position for each in writer.run.episodes("fault = 'policy'")}
        positions = merge(writer.unscored(), sorted(self._to_retry))
        self._schedule = Schedule(writer.run.plan, positions, contenders)

    @property
    def episodes_left(self) -> int:
        return self._schedule.unfinished.total()

    async def run(self) -> None:
        for fleet in self._fleets.values():
            self._writer.keep_files(fleet.shelf.contents)
        await self._close_finished_fleets()
        with _fewer_collections():
            await together(self._play_until_done() for _ in range(self._workers))

    async def _play_until_done(self) -> None:
        loaded = None
        while slot := await self._schedule.take(loaded):
            await self._play(slot)
            await self._close_finished_fleets()
            loaded = slot.env_id

    async def _close_finished_fleets(self) -> None:
        for family, fleet in self._fleets.items():
            if not self._schedule.unfinished[family]:
                await fleet.aclose()

    async def _play(self, slot: Slot) -> None:
        contender, fleet = self._contenders[slot.entrant], self._fleets[slot.family]
        fleet.start()
        downtime = contender.downtime
        forfeited, was_down, started_at = bool(contender.forfeit), downtime.is_down, _now()
        deaths = contender.process.deaths if contender.process else []
        earlier_deaths = len(deaths)
        result = await Referee(self._writer, fleet, contender, slot).settle()
        died = result.extra.fault == "policy" and len(deaths) > earlier_deaths
        if died and not result.extra.crashed:
            step = result.extra.timesteps
            result.error = f"step {step}: the policy's process ended ({deaths[earlier_deaths]})"
        details = result.extra
        details.started_at, details.ended_at = started_at, _now()
        if contender.concurrency is not None:
            details.policy_concurrency = min(contender.concurrency, self._workers)
        await self._restart_if_hung(contender, result)
        if details.outage and not forfeited:
            await self._schedule.release(slot, again=self._wait_out(slot, result, died))
            return
        # An episode that the outage cut short says nothing about its end.
        reached = not forfeited and (was_down or details.fault is None)
        if downtime.is_down and reached and not downtime.pause:
            downtime.record_recovery()
            log.info("%s is answering again", contender.name)
        again = self._store(slot, result) and slot.entrant not in self._given_up
        await self._schedule.release(slot, again)
        if self._on_episode and not again:
            self._on_episode(slot, result)

    def _store(self, slot: Slot, result: EpisodeResult) -> bool:
        """Commit a result. Returns whether its episode is to be played again."""
        run = self._writer.run
        position = run.plan.position(slot)
        if position not in self._to_retry:
            self._writer.commit(slot, result)
            if self._retry_faults and result.extra.fault == "policy" and not result.extra.outage:
                self._to_retry.add(position)
            return position in self._to_retry
        # A retry that came to no score leaves the stored zero as it is.
        if result.extra.fault not in UNSCORED_FAULTS and not result.extra.outage:
            replaced = run.episode(position).result
            replaced.extra.actions = run.actions(position)
            self._writer.note_failure(slot, replaced, "It was played again, with --retry-faults.")
            result.extra.fault_retries = replaced.extra.fault_retries + 1
            self._writer.commit(slot, result)
        return False

    def _wait_out(self, slot: Slot, outage: EpisodeResult, died: bool) -> bool:
        """Pause the entrant, or give it up. Returns whether the episode is to be played again."""
        contender = self._contenders[slot.entrant]
        if contender.forfeit or slot.entrant in self._given_up:
            return bool(contender.forfeit)
        downtime, local = contender.downtime, outage.extra.fault != "policy"
        process, details, is_new = contender.process, outage.extra, not downtime.is_down
        # A hung process of ours has just been replaced, and deserves one try.
        restarted = process and details.timed_out and is_new
        raised = bool(process) and not (died or local or details.timed_out or self._allow_dead)
        waited = 0 if restarted else details.seconds.get("policy", 0)
        within_budget = downtime.record_outage(waited, local, back_off=not raised)
        if process and process.not_restarted:
            reason = process.not_restarted
        elif raised and downtime.streak >= RAISING_SECONDS and self._schedule.has_tried_all(slot):
            reason = f"it keeps failing before its first observation: {outage.error}"
        elif within_budget:
            if is_new:
                log.warning(
                    "%s is paused, and loses no score: %s. "
                    "It has used %.0f of its %g s of downtime",
                    *(contender.name, outage.error, downtime.seconds, downtime.budget),
                )
            return True
        else:
            whose = "our own network" if local else "the policy"
            reason = (
                f"{whose} was down for {downtime.budget:g} s (--max-downtime). "
                f"The last error, on {slot.env_id}: {outage.error}"
            )
        if self._allow_dead and not local:
            log.warning("%s scores zero on its remaining episodes: %s", contender.name, reason)
            contender.forfeit = reason
            return True
        log.warning("%s is left incomplete: %s", contender.name, reason)
        self._writer.log_fault(slot, reason)
        self._given_up.add(slot.entrant)
        self._schedule.drop(slot.entrant)
        return False

    async def _restart_if_hung(self, contender: Contender, result: EpisodeResult) -> None:
        """After a timeout, let its other episodes end, then see whether the late call returns."""
        if contender.process is None:
            return
        contender.may_be_hung |= result.extra.timed_out
        if contender.may_be_hung and self._schedule.under_way(contender.name) == 1:
            waited = result.extra.seconds.get("policy", 0) if result.extra.timed_out else 0
            await contender.restart_if_hung(max(HANG_SECONDS - waited, 0))
            contender.may_be_hung = False


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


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
