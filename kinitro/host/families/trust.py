"""Which family to start for a stored run. One that may have come with the run is never started.

A received archive with `environments/` and a run in it looks just like an author's own project.
What tells them apart is that the author has run that family before, so the cache notes that.
"""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from kinitro.errors import KinitroError, one_line
from kinitro.host.families.catalog import FAMILY_NAME, Catalog, Family
from kinitro.host.families.staging import Context, stage
from kinitro.host.settings import Settings
from kinitro.metadata import STAGED_METADATA
from kinitro.results import STAGED_FILES_DIGEST

log = logging.getLogger("kinitro")
_HOW_TO_NAME = "pass --family"
_GENERATED = ("metadata.json", STAGED_METADATA, STAGED_FILES_DIGEST)


def remember(family: Family) -> None:
    """Note that the user has chosen to run this family."""
    if (family.folder or family.image) and not (note := _note(family)).exists():
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()


def family_for_run(
    run: Path, name: str, served: Iterable[str], folders: Sequence[str], how: str = _HOW_TO_NAME
) -> Family:
    """Find the family `name` for the run at `run`.

    `folders` are those that the user named. An error says `how` to name one.
    """
    family = Catalog(served, folders).families.get(name)
    if family is None:
        raise KinitroError(
            f"the run needs the family {one_line(name)}: work from its project, or {how} FOLDER"
        )
    if _is_own(run, family, folders) or _was_staged(family):
        return family
    if (built_in := Catalog(project=False).families.get(name)) is None:
        raise _refusal(family, how)
    log.warning("Using the built-in %s: the one in this folder may have come with the run", name)
    return built_in


def require_own(run: Path, family: Family, folders: Sequence[str]) -> None:
    """Refuse a family that may have come with the run at `run`."""
    if family != Catalog(folders=folders).families.get(family.name):
        raise KinitroError("the run names a folder and not a family; pass --family FOLDER")
    if not _is_own(run, family, folders):
        raise _refusal(family, _HOW_TO_NAME)


def _is_own(run: Path, family: Family, folders: Sequence[str]) -> bool:
    if not (family.folder or family.image or family.problem):  # Its workers are running already.
        return True
    if family == Catalog(project=False).families.get(family.name):
        return True
    named = Catalog(folders=folders)
    if family in map(named.family, folders):
        return True
    here = Path.cwd().resolve()
    near = any(
        path.is_relative_to(here) or here.is_relative_to(path.parent)
        for path in (Path(os.path.normpath(run)), run.resolve())
    )
    return not near or _note(family).exists()


def _note(family: Family) -> Path:
    key = ascii((family.name, family.folder and os.path.realpath(family.folder), family.image))
    return Settings().cache_dir / "chosen" / hashlib.sha256(key.encode()).hexdigest()[:32]


def _was_staged(family: Family) -> bool:
    """Tell whether the user has run these very files: elsewhere, or with an earlier release."""
    if family.folder is None or family.image or not FAMILY_NAME.fullmatch(family.name):
        return False
    earlier = list((Settings().cache_dir / "contexts").glob(f"{family.name}-{'[0-9a-f]' * 16}"))
    if not earlier:
        return False
    try:
        context = stage(family)
    except KinitroError:
        return False  # Then it cannot be what ran before.
    return any(_holds(folder, context) for folder in earlier)


def _holds(folder: Path, context: Context) -> bool:
    own = {name: file for name, file in context.own.items() if name not in _GENERATED}
    if not all(
        (folder / name).is_file() and (folder / name).read_bytes() == file.content
        for name, file in own.items()
    ):
        return False
    # `python` may name a program to run.
    facts = json.loads((folder / STAGED_METADATA).read_bytes())
    return bool(facts["metadata"]["python"] == context.facts.metadata.python)


def _refusal(family: Family, how: str) -> KinitroError:
    advice = "evaluate on it once" if family.folder is None else f"{how} {family.folder}"
    return KinitroError(
        one_line(
            f"{family.name} was not started, since it may have come with the run and you have "
            f"never run it. If you trust its code, {advice}"
        )
    )
