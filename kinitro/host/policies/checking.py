"""`kinitro miner check`: takes real observations from a worker, then examines a policy on them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from kinitro.errors import UsageError, first_problem
from kinitro.host.concurrency import in_background
from kinitro.host.families.catalog import Catalog
from kinitro.host.policies.entrants import Contender, Entrant
from kinitro.host.policies.fitness import Examination, Finding, Script
from kinitro.host.runtimes import RuntimeOptions, open_runtime
from kinitro.host.workers.survey import open_fleet, survey
from kinitro.metadata import Deadlines
from kinitro.protocol import TaskConfig
from kinitro.rl_interface import Observation
from kinitro.runs.plan import policy_seed
from kinitro.spec import Spec
from kinitro.worker.policies.local import BUILT_IN

OBSERVATIONS = 12


async def check_policy(
    entrant: Entrant,
    env: str,
    *,
    options: Mapping[str, Any] | None = None,
    images: bool = True,
    deadlines: Mapping[str, float] | None = None,
    runtime: str | RuntimeOptions = "process",
    on_finding: Callable[[Finding], None] | None = None,
) -> list[Finding]:
    """`env` is an id; of a family or a glob, the first is taken. `deadlines` replace its own."""
    if entrant.policy in BUILT_IN:
        raise UsageError(f"{entrant.policy} is built in; give a server's URL or a policy.py")
    contender = Contender(entrant)
    async with open_runtime(runtime) as place:
        family, globs = next(iter(Catalog(place.families()).select(env).items()))
        async with open_fleet(place, family) as fleet:
            record = await survey(fleet, globs, options or {}, start_cameras=images)
            if not record.verifiable or record.metadata is None:
                raise UsageError(f"{family.name} has a loop of its own, and so no spec to check")
            scene = {"env_id": record.env_ids[0], "options": record.options}
            description = await fleet.describe(record.env_ids[0], record.options)
            scripts = []
            for seed in (0, 1):
                payloads = await fleet.call(
                    "sample_observations", seed=seed, count=OBSERVATIONS, use_images=images, **scene
                )
                config = TaskConfig.of(description.env_id, policy_seed(description.env_id, seed))
                scripts.append(Script(config, [*map(Observation.model_validate, payloads)]))
    seen = description.observation.model_copy(update={} if images else {"cameras": {}})
    spec = Spec(
        control_hz=description.control_hz,
        observation=seen,
        action=description.action,
        base=description.base,
    )
    try:
        limits = Deadlines.model_validate({**dict(record.metadata.deadlines), **(deadlines or {})})
    except ValidationError as error:
        raise UsageError(f"the timeout for {first_problem(error)}") from None

    def examine() -> list[Finding]:
        findings = []
        for finding in Examination(contender.client, spec, limits, *scripts).findings():
            findings.append(replace(finding, message=contender.redact(finding.message)))
            if on_finding:
                on_finding(findings[-1])
        return findings

    async with contender.started():
        return await in_background(examine)
