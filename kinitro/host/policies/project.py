"""A policy's folder: made from the template, run in its own environment, built into an image."""

import re
import shutil
import sys
from pathlib import Path

import docker

from kinitro.errors import KinitroError, UsageError
from kinitro.host.building import builder
from kinitro.host.building.venvs import ensure_venv
from kinitro.host.families.catalog import PACKAGE
from kinitro.host.families.staging import (
    File,
    Files,
    digest,
    platform_files,
    read_folder,
    unpack_once,
)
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
        kit = _kit()
        staged = unpack_once(kit, Settings().cache_dir.resolve() / "kits" / digest(kit)[:16], {})
        if python is not None:
            if (found := shutil.which(python)) is None:
                raise UsageError(f"there is no program {python}")
            return Installation(Path(found).absolute(), staged)
        if not self._needs_packages():
            return Installation(Path(sys.executable), staged)
        requirements = [self._requirements, staged / "kinitro/miner/requirements.txt"]
        return Installation(ensure_venv(self.file.name, requirements, _PYTHON), staged)

    def command(self, installation: Installation, *arguments: str) -> list[str]:
        # -P: the working folder's modules must not stand in for the kit's.
        return [str(installation.python), "-P", "-m", "kinitro.miner", str(self.file), *arguments]

    def build_context(self) -> Files:
        """The folder's files and the kit. The template's Dockerfile serves if it has none."""
        if self.file.name != "policy.py":
            raise UsageError(f"an image serves policy.py, so rename {self.file.name}")
        template = read_folder(TEMPLATE)
        defaults = {name: template[name] for name in ("Dockerfile", "requirements.txt")}
        own = read_folder(self.folder)
        return defaults | {k: v for k, v in own.items() if not k.startswith("kinitro/")} | _kit()

    def build(self, engine: docker.DockerClient, options: builder.BuildOptions) -> str:
        """Build its image, and give the tag, which follows from the content."""
        context = self.build_context()
        name = re.sub(r"[^a-z0-9]+", "-", self.folder.resolve().name.lower()).strip("-")
        tag = f"kinitro-policy/{name or 'policy'}:{digest(context)[:16]}"
        builder.build(engine, context, tag, options)
        return tag

    def _needs_packages(self) -> bool:
        if not self._requirements.is_file():
            return False
        try:
            lines = self._requirements.read_text("utf-8-sig", errors="replace").splitlines()
        except OSError as error:
            raise KinitroError(f"cannot read {self._requirements}: {error.strerror}") from error
        return any(line.partition("#")[0].strip() for line in lines)


def _kit() -> dict[str, File]:
    return platform_files("miner")
