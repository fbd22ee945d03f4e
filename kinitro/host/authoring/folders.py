"""What an author does to a family's folder: start one, pin it, and run Python in it."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kinitro.errors import KinitroError, UsageError
from kinitro.host.building.venvs import ensure_venv, lock
from kinitro.host.families.catalog import BUNDLE, FAMILY_NAME, NAME_RULE, Catalog, Family
from kinitro.host.families.staging import stage
from kinitro.host.runtimes.process import Installation
from kinitro.host.settings import Settings
from kinitro.metadata import STAGED_METADATA, STAGED_METADATA_VARIABLE
from kinitro.worker.process_settings import PROCESS_SETTINGS

TEMPLATE = BUNDLE / "_template"


def new_family(name: str) -> Path:
    if not FAMILY_NAME.fullmatch(name) or name.startswith("_"):
        raise UsageError(
            f"{name!r} cannot name a family: start with a letter or digit, and use {NAME_RULE}"
        )
    folder = Path("environments", name)
    if os.path.lexists(folder):
        raise UsageError(f"{folder} exists already; choose another name")
    if name in Catalog().families:
        raise UsageError(f"there is a family {name} already; choose another name")
    try:
        # Contents only, since an installed package's files may be read-only.
        folder.mkdir(parents=True)
        for path in filter(Path.is_file, TEMPLATE.iterdir()):
            shutil.copyfile(path, folder / path.name)
    except OSError as error:
        raise KinitroError(f"cannot make {folder}: {error.strerror}") from error
    return folder


def lock_family(family: Family, upgrade: bool = False) -> Path:
    metadata = family.metadata
    if family.folder is None or metadata is None:
        raise UsageError(f"{family.name} is only a published image, and has nothing to pin")
    lock(family.name, family.folder, metadata.python, upgrade)
    return family.folder / "requirements.txt"


def python_of(family: Family, packages: Sequence[str] = ()) -> tuple[Path, dict[str, str]]:
    """An interpreter with the family's pins and Gymnasium, and the variables to run it with."""
    context = stage(family)
    staged = context.unpack(Settings().cache_dir.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        further = Path(scratch, "requirements.txt")
        further.write_text("\n".join(["gymnasium>=1.0", *sorted(packages)]), encoding="utf-8")
        listings = [staged / "requirements.txt", staged / "kinitro/worker/requirements.txt"]
        python = ensure_venv(family.name, [*listings, further], context.facts.metadata.python)
    # The author's own files come first, so that breakpoints and edits refer to them.
    return python, PROCESS_SETTINGS | Installation(python, staged).environment | {
        "PYTHONPATH": os.pathsep.join([str(family.folder), str(staged)]),
        STAGED_METADATA_VARIABLE: str(staged / STAGED_METADATA),
    }
