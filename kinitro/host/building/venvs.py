"""Cached virtual environments, one for each set of requirements."""

import hashlib
import logging
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from uv import find_uv_bin

from kinitro.errors import KinitroError
from kinitro.host.building.contents import entries
from kinitro.host.building.packages import (
    DEFAULT_INDEX,
    INDEX_STRATEGY,
    uv_environment,
    with_index_hint,
)
from kinitro.host.building.requirements import LocalPath, Requirements, read_requirements
from kinitro.host.families.catalog import PACKAGE
from kinitro.host.families.staging import File, digest
from kinitro.host.logs import with_tail
from kinitro.host.settings import Settings

log = logging.getLogger("kinitro")
_LARGEST_SOURCE = 1 << 20


def ensure_venv(
    owner: str, requirements: Sequence[Path], python: str, then: Path | None = None
) -> Path:
    """Return the interpreter of an environment that has `requirements`, made on first use.

    The packages of `then` are added afterwards. They change no version, and come from the host's
    index, whatever indexes and hashes the requirements ask for.
    """
    wanted = read_requirements(requirements)
    inputs = wanted.for_uv(_identity) | {
        "then": then.read_text() if then else "",
        "python": f"{python} {sys.base_prefix}",
        "variables": repr([wanted.variables, os.environ.get(INDEX_STRATEGY)]),
    }
    key = digest({name: File(os.fsencode(text)) for name, text in inputs.items()})
    folder = Settings().cache_dir.resolve() / "venvs" / key[:16]
    interpreter, finished = folder / "bin" / "python", folder / "finished"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (finished.exists() and interpreter.exists()):
            log.info("Installing the packages of %s (once)", owner)
            _install(owner, wanted, folder, python, then)
            finished.touch()
    return interpreter


def _identity(local: LocalPath) -> str:
    """Hash what is at a path. An editable package is read in place, so its place counts too."""
    total = hashlib.sha256(os.fsencode(local.path if local.editable else local.path.name))
    try:
        for path in sorted(filter(Path.is_file, [local.path, *entries(local.path, [local.path])])):
            total.update(b"\0%b\0" % bytes(path.relative_to(local.path)))
            # No build of an editable package reads its checkpoints.
            if not local.editable or path.stat().st_size <= _LARGEST_SOURCE:
                with path.open("rb") as file:
                    total.update(hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise KinitroError(f"cannot read {error.filename}: {error.strerror}") from error
    return total.hexdigest()


def _install(owner: str, wanted: Requirements, venv: Path, python: str, then: Path | None) -> None:
    # Away from the owner's folder, whose uv settings would not apply to pip or to its image.
    with TemporaryDirectory(prefix="kinitro-") as scratch:
        where = Path(scratch)
        for name, text in wanted.for_uv(lambda local: local.path.as_uri()).items():
            (where / name).write_text(text, "utf-8")
        # setuptools would keep the copy in its build folder of any source with an older date.
        (where / "setuptools.cfg").write_text("[build]\nforce = 1\n")
        environment = {"DIST_EXTRA_CONFIG": str(where / "setuptools.cfg")} | uv_environment()
        if wanted.index is not None:  # As with pip, the file's index comes before the host's.
            environment = {k: v for k, v in environment.items() if k not in DEFAULT_INDEX}
        arguments = ["-r", "requirements.txt", "-c", "constraints.txt", *_uncached(wanted)]
        target = ("--python", str(venv))
        _uv(owner, where, "venv", "--clear", "--no-project", "--python", python, str(venv))
        _uv(owner, where, "pip", "install", "--quiet", *target, *arguments, environment=environment)
        if then is not None:
            versions = _uv(owner, where, "pip", "list", *target, "--format", "freeze")
            (where / "installed.txt").write_text(versions)
            arguments = ["-r", str(then), "-c", "installed.txt", "-c", "constraints.txt"]
            try:
                _uv(owner, where, "pip", "install", "--quiet", *target, *arguments)
            except KinitroError as error:
                needs = (line for line in then.read_text().splitlines() if line[:1] != "#")
                raise KinitroError(
                    f"{error}\nKinitro's server runs in the same environment, so your pins must "
                    f"allow what it needs: {', '.join(needs)}"
                ) from error


def _uncached(wanted: Requirements) -> Iterator[str]:
    """Yield the arguments that stop uv from reusing its own older copies of local packages."""
    for local in wanted.lines:
        # It builds a folder again only if the command line names the folder.
        if isinstance(local, LocalPath) and local.is_package and local.path.is_dir():
            yield from filter(None, [local.option, local.value(local.path.as_uri())])
    for source in (local.path for local in wanted.local if not local.is_package):
        for path in entries(source, []):
            if archive := re.fullmatch(r"(\w[\w.-]*?)-\d.*\.(whl|zip|tar\.gz)", path.name):
                yield f"--refresh-package={archive[1]}"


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


def _uv(
    owner: str, folder: Path, *arguments: str, environment: Mapping[str, str] | None = None
) -> str:
    environment = dict(environment or uv_environment())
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
        raise KinitroError(with_index_hint(with_tail(problem, done.stderr)))
    return done.stdout
