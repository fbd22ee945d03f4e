"""A policy's folder: made from the template, and run in its own environment."""

import shutil
import sys
from pathlib import Path

from kinitro.errors import KinitroError, UsageError
from kinitro.host.building.requirements import Requirements, read_requirements
from kinitro.host.building.venvs import ensure_venv
from kinitro.host.families.catalog import PACKAGE
from kinitro.host.families.staging import File, digest, platform_files, read_folder, unpack_once
from kinitro.host.runtimes.process import Installation
from kinitro.host.settings import Settings

TEMPLATE = PACKAGE / "miner/template"
_PYTHON = ">=3.11"


def create(folder: Path) -> None:
    """Write the template's files, overwriting none."""
    files = read_folder(TEMPLATE)
    if taken := sorted(name for name in files if (folder / name).exists()):
        raise UsageError(f"{folder} has {', '.join(taken)} already; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, file in files.items():
            (folder / name).write_bytes(file.content)
    except OSError as error:
        raise KinitroError(f"cannot write {error.filename}: {error.strerror}") from error


class PolicyProject:
    """`path` is a policy's file, or a folder that has a `policy.py`."""

    def __init__(self, path: Path) -> None:
        path = path.expanduser()
        file = path / "policy.py" if path.is_dir() else path
        if file.suffix != ".py" or not file.is_file():
            raise UsageError(f"there is no Python file {file}; `kinitro miner init DIR` writes one")
        self.file = file.absolute()
        self.folder = self.file.parent
        self._requirements = self.folder / "requirements.txt"

    def install(self, python: str | None = None) -> Installation:
        """The kit, under `python` or else one that has the project's requirements."""
        kit = kit_files()
        staged = unpack_once(kit, Settings().cache_dir.resolve() / "kits" / digest(kit)[:16], {})
        if python is not None:
            if (found := shutil.which(python)) is None:
                raise UsageError(f"there is no program {python}")
            return Installation(Path(found).absolute(), staged)
        if not requirements_of(self.folder).lines:
            return Installation(Path(sys.executable), staged)
        own = staged / "kinitro/miner/requirements.txt"
        return Installation(ensure_venv(str(self.file), [self._requirements], _PYTHON, own), staged)

    def command(self, installation: Installation, *arguments: str) -> list[str]:
        # -P: the working folder's modules must not stand in for the kit's.
        return [str(installation.python), "-P", "-m", "kinitro.miner", str(self.file), *arguments]


def requirements_of(folder: Path) -> Requirements:
    """Read a policy's `requirements.txt`, which it need not have."""
    listing = folder / "requirements.txt"
    return read_requirements([listing]) if listing.is_file() else Requirements(folder)


def kit_files() -> dict[str, File]:
    return platform_files("miner")
