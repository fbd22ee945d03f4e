"""`kinitro env check`: runs every check on a family, in any runtime."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import BaseModel, computed_field

from kinitro.errors import KinitroError, UsageError, nearest
from kinitro.host.authoring.folder_checks import FOLDER_CHECKS
from kinitro.host.client import CallFailed, Unreachable
from kinitro.host.concurrency import together
from kinitro.host.families.catalog import Family, match_ids
from kinitro.host.logs import with_tail
from kinitro.host.runtimes import Runtime, RuntimeOptions, open_runtime
from kinitro.host.workers.fleet import Fleet
from kinitro.host.workers.overview import find
from kinitro.host.workers.survey import list_ids, open_fleet, worker_count
from kinitro.worker.checks import CHECKS, NEED_REPEATS, PREREQUISITES
from kinitro.worker.checks.outcome import Outcome, Status, judge

NAMES = [*FOLDER_CHECKS, "starts", *CHECKS]
_ALL_UP_TO, _SAMPLE = 6, 3


class CheckReport(BaseModel):
    family: str
    env_ids: list[str] = []
    """Those that were checked."""
    left_out: list[str] = []
    """Those that the sample did not take."""
    checks: list[Outcome] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counts(self) -> dict[Status, int]:
        return dict(Counter(outcome.status for outcome in self.checks))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        """Nothing failed, and not every id was skipped."""
        loads = {outcome.status for outcome in self.checks if outcome.check == "loads"}
        return "failed" not in self.counts and loads != {"skipped"}


@dataclass(frozen=True)
class CheckOptions:
    every_id: bool = False
    only: Collection[str] = ()
    """Names of checks. The ones that they depend on run too."""
    episodes: int = 10
    options: Mapping[str, Any] = field(default_factory=dict)
    workers: int | None = None
    on_outcome: Callable[[Outcome], None] | None = None


async def check_async(
    name: str, runtime: str | RuntimeOptions = "process", options: CheckOptions | None = None
) -> CheckReport:
    options = options or CheckOptions()
    for check in sorted(set(options.only) - set(NAMES)):
        raise UsageError(f"there is no check {check!r}. {nearest(check, NAMES)}")
    async with open_runtime(runtime) as place:
        examination = _Examination(*find(place, name), options)
        await examination.run(place)
    report = examination.report
    subjects = [report.family, *report.env_ids]
    report.checks.sort(key=lambda outcome: subjects.index(outcome.subject))
    return report


class _Examination:
    def __init__(self, family: Family, glob: str, options: CheckOptions) -> None:
        self.report = CheckReport(family=family.name)
        self._family = family
        self._glob = glob
        self._options = options
        self._wanted = [
            name
            for name in NAMES
            if not options.only or name in (*options.only, "files", *PREREQUISITES)
        ]
        self._simulated = [name for name in CHECKS if name in self._wanted]

    async def run(self, runtime: Runtime) -> None:
        family = self._family
        if not self._read_folder():
            return
        if family.env_ids:
            self._choose(family.env_ids)
        at_once = worker_count(runtime, self._options.workers)
        started = False
        try:
            async with open_fleet(runtime, family, at_once) as fleet:
                env_ids = await list_ids(fleet)
                started = True
                self._note("starts", family.name, "passed", "a worker starts, and lists its ids")
                self._choose(env_ids)
                await self._simulate(fleet)
        except KinitroError as error:
            if started or isinstance(error, UsageError):
                raise
            self._note("starts", family.name, "failed", str(error))

    def _read_folder(self) -> bool:
        """False if the folder is too broken to go on."""
        for name in (name for name in FOLDER_CHECKS if name in self._wanted):
            outcome = judge(name, self._family.name, partial(FOLDER_CHECKS[name], self._family))
            if outcome.status == "failed" and name == "files":
                self._add(outcome)
                return False
            # Such a folder is taken as it is, and its runs are marked unverifiable anyway.
            if outcome.status == "failed" and self._family.hand_written:
                outcome.status = "warning"
            self._add(outcome)
        return True

    def _choose(self, env_ids: Sequence[str]) -> None:
        chosen = matched = match_ids([self._glob], env_ids)
        whole_family = self._glob == f"{self._family.name}/*"
        if whole_family and len(matched) > _ALL_UP_TO and not self._options.every_id:
            chosen = [matched[place * len(matched) // _SAMPLE] for place in range(_SAMPLE)]
        self.report.env_ids = chosen
        self.report.left_out = [env_id for env_id in matched if env_id not in chosen]

    async def _simulate(self, fleet: Fleet) -> None:
        async with fleet.lane() as worker:
            ours = worker.platform_loop
        if not ours:
            for name in self._simulated:
                reason = "its Actor has an evaluate() of its own, so its runs are unverifiable"
                self._note(name, self._family.name, "not applicable", reason)
            return
        fleet.start(len(self.report.env_ids))
        await together(self._check_id(fleet, env_id) for env_id in self.report.env_ids)

    async def _check_id(self, fleet: Fleet, env_id: str) -> None:
        arguments = {"options": dict(self._options.options), "episodes": self._options.episodes}
        obstacles: dict[str, str] = {}
        # One lane for the whole id, so that its simulator stays loaded.
        async with fleet.lane(env_id) as worker:
            for name in self._simulated:
                if name in obstacles:
                    self._note(name, env_id, "skipped", obstacles[name])
                    continue
                try:
                    answer = await worker.call("check", name=name, env_id=env_id, **arguments)
                    outcome = self._add(Outcome.model_validate(answer))
                except (CallFailed, Unreachable) as error:
                    problem = with_tail(str(error), await worker.launch.log())
                    outcome = self._note(name, env_id, "failed", problem)
                first = f"the check {name!r} has to pass first"
                if outcome.status == "skipped" and name in PREREQUISITES:
                    obstacles = dict.fromkeys(CHECKS, outcome.message)
                elif outcome.status == "failed" and (name in PREREQUISITES or worker.lost.done()):
                    obstacles = dict.fromkeys(CHECKS, first)
                elif outcome.status == "failed" and name == "seed-repeats":
                    obstacles = dict.fromkeys(NEED_REPEATS, first)

    def _note(self, check: str, subject: str, status: Status, message: str) -> Outcome:
        return self._add(Outcome(check=check, subject=subject, status=status, message=message))

    def _add(self, outcome: Outcome) -> Outcome:
        self.report.checks.append(outcome)
        if self._options.on_outcome:
            self._options.on_outcome(outcome)
        return outcome
