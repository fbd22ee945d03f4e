"""Starts a family's workers and learns from them exactly what will be played."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

from kinitro.errors import KinitroError, UsageError
from kinitro.host.families.catalog import Family, match_ids
from kinitro.host.families.trust import remember
from kinitro.host.runtimes import Runtime
from kinitro.host.workers.fleet import Fleet
from kinitro.host.workers.foreign import ONLY_TASK, evaluate_signature, own_ids
from kinitro.host.workers.identity import files_digest, holds_to_golden
from kinitro.metadata import MetadataFile, read_json_file
from kinitro.results import BehaviourVersions
from kinitro.runs.plan import FamilyRecord

MAX_WORKERS = 4096


def worker_count(runtime: Runtime, asked: int | None) -> int:
    if asked is not None and not 1 <= asked <= MAX_WORKERS:
        raise UsageError(f"workers must be from 1 to {MAX_WORKERS}, got {asked}")
    return asked or runtime.default_workers()


@asynccontextmanager
async def open_fleet(
    runtime: Runtime, family: Family, at_once: int = 1, chosen: bool = True
) -> AsyncIterator[Fleet]:
    """Prepare a family's workers. `chosen` is false if a stored run named it, not the user."""
    if chosen:
        remember(family)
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
    family, golden, defaults = fleet.family, False, []
    if verifiable:
        assert health is not None
        if family.folder and family.hand_written:
            # It reaches our loop by an import that its source does not show.
            read_json_file(family.folder / "metadata.json", MetadataFile)
        description = await fleet.describe(env_ids[0], options, start_cameras)
        if lacking := sorted(set(built_in) - set(description.built_in_policies)):
            raise UsageError(f"{fleet.family.name} has no {lacking[0]} policy")
        options = description.options
        defaults = [
            name
            for name, schema in description.options_schema.get("properties", {}).items()
            if "default" in schema and schema["default"] == options.get(name)
        ]
        golden = await holds_to_golden(fleet, health, env_ids, start_cameras)
    return FamilyRecord(
        env_ids=env_ids,
        options=dict(options),
        verifiable=verifiable,
        digest=health.staged.digest if health else None,
        image=image,
        metadata=health.staged.metadata if health else None,
        machine=health.machine if health else None,
        behaviour=health.behaviour if health else BehaviourVersions(),
        files_digest=files_digest(family, health) if health else None,
        golden=golden,
        default_options=defaults,
    )
