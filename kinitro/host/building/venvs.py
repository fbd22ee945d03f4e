"""Cached virtual environments, one for each set of requirements."""

import logging
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from kinitro.errors import KinitroError
from kinitro.host.building.packages import uv_environment
from kinitro.host.families.catalog import PACKAGE
from kinitro.host.families.staging import File, digest
from kinitro.host.logs import with_tail
from kinitro.host.settings import Settings

log = logging.getLogger("kinitro")


def ensure_venv(owner: str, requirements: Sequence[Path], python: str) -> Path:
    """The interpreter of an environment that has `requirements`, made on first use."""
    inputs = {str(index): File(path.read_bytes()) for index, path in enumerate(requirements)}
    # Requirements may name further files, such as constraints or a wheel.
    inputs |= {
        name: File(path.read_bytes())
        for listing in requirements
        for name in listing.read_text("utf-8-sig", errors="replace").split()
        if len(name) < 200 and (path := listing.parent / name).is_file()
    }
    key = digest(inputs | {"python": File(f"{python} {sys.base_prefix}".encode())})
    folder = Settings().cache_dir.resolve() / "venvs" / key[:16]
    interpreter, finished = folder / "bin" / "python", folder / "finished"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (finished.exists() and interpreter.exists()):
            log.info("Installing the packages of %s (once)", owner)
            listings = [argument for path in requirements for argument in ("-r", str(path))]
            where = requirements[0].parent
            _uv(owner, where, "venv", "--clear", "--no-project", "--python", python, str(folder))
            _uv(owner, where, "pip", "install", "--python", str(interpreter), *listings)
            finished.touch()
    return interpreter


def lock(owner: str, folder: Path, python: str, upgrade: bool = False) -> None:
    """Pin a family's `requirements.in`, and the worker's own needs, into `requirements.txt`."""
    if not (folder / "requirements.in").is_file():
        raise KinitroError(f"{folder} has no requirements.in; name its packages there")
    oldest = re.search(r"\d+\.\d+", python)
    _uv(
        owner,
        folder,
        *("pip", "compile", "--no-header", "--no-annotate", "-o", "requirements.txt"),
        *(["--python-version", oldest[0]] if oldest else []),
        *(["--upgrade"] if upgrade else []),
        *("requirements.in", str(PACKAGE / "worker/requirements.txt")),
    )


def _uv(owner: str, folder: Path, *arguments: str) -> None:
    environment = uv_environment()
    # uv takes the first Python that fits, and the host's own is sure to be there.
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    done = subprocess.run(
        [find_uv_bin(), *arguments],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        problem = f"could not install the packages of {owner}; check its requirements.txt"
        if "compile" in arguments:
            problem = f"could not pin the packages of {owner}; check its requirements.in"
        raise KinitroError(with_tail(problem, done.stderr))
