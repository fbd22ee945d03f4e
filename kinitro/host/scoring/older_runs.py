"""Lets runs of releases up to 0.2.1 be compared with newer ones, where their replays match.

Such a run recorded one digest of the family and the platform together, which every upgrade changes.
"""

import json
import logging
from collections.abc import Iterable, Sequence
from copy import copy

from kinitro.errors import KinitroError, one_line
from kinitro.host.concurrency import blocking
from kinitro.host.runtimes import RuntimeOptions, open_runtime
from kinitro.host.scoring.replaying import check_episode
from kinitro.host.workers.reopen import reopen
from kinitro.runs import comparison
from kinitro.runs.entries import RunLike, open_runs
from kinitro.runs.plan import FamilyRecord
from kinitro.runs.store import SCORED, Run

log = logging.getLogger("kinitro")
_SAMPLE_QUERY = f"""
    SELECT position FROM (
        SELECT position, env_id,
            row_number() OVER (PARTITION BY env_id, success ORDER BY timesteps DESC) AS place
        FROM episodes WHERE {SCORED} AND env_id IN (SELECT value FROM json_each(?))
    ) WHERE place <= 5 ORDER BY env_id
"""
"""The longest successes and failures of each id."""


async def identified_async(
    runs: RunLike | Sequence[RunLike],
    runtime: str | RuntimeOptions = "process",
    families: Sequence[str] = (),
) -> list[Run]:
    """Open runs for a comparison. Workers start only for an older run beside one of other content.

    If a sample of its episodes replays on the installed family, it takes that family's identity.
    """
    opened = open_runs(runs)
    found = []
    for run in opened:
        records = dict(run.plan.families)
        for name, record in run.plan.families.items():
            if record.golden is not None or not record.verifiable:
                continue
            theirs = filter(None, (other.plan.families.get(name) for other in opened))
            rivals = [
                each
                for each in theirs
                if each.version == record.version and each.digest != record.digest
            ]
            try:
                if rivals:
                    records[name] = await _identity(run, name, rivals, runtime, families)
            except KinitroError as error:
                log.warning("%s could not be replayed on %s: %s", run.path.name, name, error)
        if records != run.plan.families:
            found.append(copy(run))
            found[-1].plan = run.plan.model_copy(update={"families": records})
            found[-1].replayed = [
                name
                for name, record in records.items()
                if record.files_digest != run.plan.families[name].files_digest or record.golden
            ]
        else:
            found.append(run)
    return found


identified = blocking(identified_async)


def compare(
    runs: RunLike | Sequence[RunLike],
    *,
    entrants: Sequence[str] = (),
    vary: Iterable[str] = (),
    all_pairs: bool = False,
    runtime: str | RuntimeOptions = "process",
    families: Sequence[str] = (),
) -> comparison.Comparison:
    """Set each entrant against the first, or with `all_pairs` against every other.

    `entrants` picks and orders them, and `vary` names what the runs may differ in. `runtime` and
    `families` are as for `verify`, and are used only to replay a run of 0.2.1 or earlier.
    """
    opened = identified(runs, runtime, families)
    return comparison.compare(opened, entrants=entrants, vary=vary, all_pairs=all_pairs)


async def _identity(
    run: Run,
    name: str,
    rivals: Sequence[FamilyRecord],
    runtime: str | RuntimeOptions,
    families: Sequence[str],
) -> FamilyRecord:
    record = run.plan.families[name]
    async with open_runtime(runtime) as place, reopen(run, name, place, 1, families) as reopened:
        present = reopened.present
        newer = [each for each in rivals if each.golden is not None]
        if newer and all(present.build(each) != each.build(present) for each in newer):
            raise KinitroError("the family that is installed is not the one that the others played")
        positions = [row[0] for row in run.query(_SAMPLE_QUERY, [json.dumps(record.env_ids)])]
        for position in positions:
            if finding := await check_episode(run, run.episode(position), reopened):
                problem = one_line(f"{finding.episode}: {finding.detail}")
                log.warning("%s does not replay on today's %s: %s", run.path.name, name, problem)
                return record.model_copy(update={"golden": False})
    return record.model_copy(
        update={"golden": present.golden, "files_digest": present.files_digest}
    )
