"""What there is to evaluate on: the families, their ids, and one id's spec."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from kinitro.errors import KinitroError
from kinitro.host.families.catalog import Catalog, Family, match_ids
from kinitro.host.runtimes import Runtime, RuntimeOptions, open_runtime
from kinitro.metadata import Metadata
from kinitro.results import Description


class Entry(BaseModel):
    family: str
    description: str = ""
    version: int | None = None
    folder: Path | None
    image: str | None
    env_ids: list[str]
    """Empty if only a running worker can tell."""


class Listing(BaseModel):
    families: list[Entry] = []
    problems: list[str] = []
    """Families and registries that could not be read."""


class Info(BaseModel):
    env_id: str
    metadata: Metadata | None
    spec: Description | None
    """None for a hand-written Actor."""


def find(runtime: Runtime, name: str) -> tuple[Family, str]:
    """The family that a name, id, glob or folder means, and a glob over its ids."""
    family = Catalog(runtime.families()).family(name)
    first, _, task = name.partition("/")
    return family, f"{family.name}/{(first == family.name and task) or '*'}"


def list_catalog() -> Listing:
    """Reads files only, and starts nothing."""
    catalog = Catalog()
    listing = Listing(problems=catalog.problems)
    for _, family in sorted(catalog.families.items()):
        try:
            listing.families.append(_entry(family, family.env_ids))
        except KinitroError as error:
            listing.problems.append(str(error))
    return listing


async def list_family(name: str, runtime: str | RuntimeOptions = "process") -> Listing:
    """Starts a worker if the metadata names no task."""
    # Slow to import, and `list_catalog` needs none of it.
    from kinitro.host.workers.survey import list_ids, open_fleet

    async with open_runtime(runtime) as place:
        family, glob = find(place, name)
        if not (env_ids := family.env_ids):
            async with open_fleet(place, family) as fleet:
                env_ids = await list_ids(fleet)
    return Listing(families=[_entry(family, match_ids([glob], env_ids))])


async def describe(
    name: str, options: Mapping[str, Any], runtime: str | RuntimeOptions = "process"
) -> Info:
    from kinitro.host.workers.survey import list_ids, open_fleet

    async with open_runtime(runtime) as place:
        family, glob = find(place, name)
        if family.env_ids:
            match_ids([glob], family.env_ids)
        async with open_fleet(place, family) as fleet:
            env_id = match_ids([glob], await list_ids(fleet))[0]
            async with fleet.lane() as worker:
                health, describable = worker.health, worker.platform_loop
            spec = await fleet.describe(env_id, options) if describable else None
    return Info(env_id=env_id, metadata=health.staged.metadata if health else None, spec=spec)


def _entry(family: Family, env_ids: list[str]) -> Entry:
    facts = (
        family.metadata.model_dump(include={"description", "version"}) if family.metadata else {}
    )
    return Entry(
        family=family.name, folder=family.folder, image=family.image, env_ids=env_ids, **facts
    )
