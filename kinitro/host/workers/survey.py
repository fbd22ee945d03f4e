"""Starts a family's workers and learns from them exactly what will be played."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

from kinitro.errors import KinitroError, UsageError
from kinitro.host.families.catalog import Family, match_ids
from kinitro.host.runtimes import Runtime
from kinitro.host.workers.fleet import Fleet
from kinitro.host.workers.foreign import ONLY_TASK, evaluate_signature, own_ids
from kinitro.runs.plan import FamilyRecord

MAX_WORKERS = 4096


def worker_count(runtime: Runtime, asked: int | None) -> int:
    if asked is not None and not 1 <= asked <= MAX_WORKERS:
        raise UsageError(f"workers must be from 1 to {MAX_WORKERS}, got {asked}")
    return asked or runtime.default_workers()


@asynccontextmanager
async def open_fleet(runtime: Runtime, family: Family, at_once: int = 1) -> AsyncIterator[Fleet]:
    await runtime.prepare(family)
    async with aclosing(Fleet(runtime, family, runtime.layout(family, at_once))) as fleet:
        yield fleet


async def list_ids(fleet: Fleet) -> list[str]:
    name = fleet.family.name
    async with fleet.lane() as worker:
        health = worker.health
        if health and health.staged.family != name:
            raise KinitroError(
                f"that image serves the family {health.staged.family}; "
                f"give its entry in registry.json that name, not {name}"
            )
        env_ids = health.staged.env_ids if health else []
        if not worker.platform_loop:
            await evaluate_signature(worker)
            if not env_ids:
                env_ids = [f"{name}/{task}" for task in await own_ids(worker) or [ONLY_TASK]]
    if not env_ids:
        raise KinitroError(f'{name} has no task: list them under "tasks" in its metadata.json')
    return env_ids


async def survey(
    fleet: Fleet,
    globs: Sequence[str],
    options: Mapping[str, Any],
    start_cameras: bool = False,
    built_in: Collection[str] = (),
) -> FamilyRecord:
    """A wrong id or option, or a renderer that cannot start, is an error here, before any run."""
    env_ids = match_ids(globs, await list_ids(fleet))
    async with fleet.lane() as worker:
        health, image, verifiable = worker.health, worker.launch.image, worker.platform_loop
    if verifiable:
        description = await fleet.describe(env_ids[0], options, start_cameras)
        if lacking := sorted(set(built_in) - set(description.built_in_policies)):
            raise UsageError(f"{fleet.family.name} has no {lacking[0]} policy")
        options = description.options
    return FamilyRecord(
        env_ids=env_ids,
        options=dict(options),
        verifiable=verifiable,
        digest=health.staged.digest if health else None,
        image=image,
        metadata=health.staged.metadata if health else None,
        machine=health.machine if health else None,
    )
