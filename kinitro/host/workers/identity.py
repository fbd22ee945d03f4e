"""Decides whether a run knows a family by its declared version, or by its own files."""

import hashlib
import logging
from collections.abc import Sequence

from kinitro.errors import KinitroError, UsageError, one_line
from kinitro.host.client import CallFailed
from kinitro.host.families.catalog import Family
from kinitro.host.families.golden import Golden, changes, read_golden
from kinitro.host.families.staging import stage
from kinitro.host.settings import Settings
from kinitro.host.workers.fleet import Fleet
from kinitro.results import WorkerHealth

log = logging.getLogger("kinitro")
_NEED_CAMERAS = {"pictures", "matrices", "images"}


def files_digest(family: Family, health: WorkerHealth) -> str | None:
    """Get the digest of a worker's own files: from it, or else from the folder it was made of."""
    if health.files_digest or family.folder is None:
        return health.files_digest
    context = stage(family)
    return context.files_digest if context.facts.digest == health.staged.digest else None


async def holds_to_golden(
    fleet: Fleet, health: WorkerHealth, env_ids: Sequence[str], cameras: bool
) -> bool:
    """Tell whether the family keeps golden trajectories, and still plays those of `env_ids`."""
    name, path = fleet.family.name, fleet.family.golden_file
    if path is None or not path.is_file():
        return False
    try:
        golden = read_golden(path)
    except KinitroError as error:
        problem: str | None = str(error)
    else:
        if golden.unsketched:
            log.warning(
                "An earlier release recorded %s in golden.json, too coarsely to show a small "
                "object, so %s is known by its files and not by its version. Run "
                "`kinitro env golden %s --write`",
                *(one_line(golden.unsketched[0]), name, name),
            )
            return False
        problem = await _first_change(fleet, health, golden, env_ids, cameras)
    if problem:
        log.warning(
            "%s does not match its golden.json (%s), so it is known by its files and not by its "
            'version. If the change is meant, raise "version" in metadata.json and run '
            "`kinitro env golden %s --write`",
            *(name, one_line(problem), name),
        )
    return not problem


async def _first_change(
    fleet: Fleet, health: WorkerHealth, golden: Golden, env_ids: Sequence[str], cameras: bool
) -> str | None:
    metadata = health.staged.metadata
    if golden.version != metadata.version:
        return f"that is of version {golden.version}, and the family of {metadata.version}"
    if golden.files_digest and golden.files_digest == files_digest(fleet.family, health):
        return None
    if golden.ids.keys().isdisjoint(health.staged.env_ids):
        return "that has none of its ids"
    passed = Settings().cache_dir / "golden"
    for env_id, recorded in golden.ids.items():
        images = cameras and "pictures" in recorded[0]
        if env_id not in env_ids and not images:
            continue
        # Playing takes a moment for each id, so it is done once for each build.
        key = repr((health.build, env_id, recorded, cameras))
        note = passed / hashlib.sha256(key.encode()).hexdigest()[:32]
        if note.exists():
            continue
        try:
            played = await fleet.call("fingerprint", env_id=env_id, images=images, sketches=cameras)
        except (CallFailed, UsageError) as error:
            return f"{env_id} could not be played: {str(error).splitlines()[0]}"
        unseen = set() if cameras else _NEED_CAMERAS
        if moved := changes(env_id, recorded, played, metadata.replay == "exact", unseen):
            return moved[0]
        passed.mkdir(parents=True, exist_ok=True)
        note.touch()
    return None
