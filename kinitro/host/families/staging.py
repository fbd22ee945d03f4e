"""A family's build context: its own files, with the worker side of the package beside them."""

import hashlib
import io
import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from filelock import FileLock

from kinitro.errors import KinitroError
from kinitro.host.families.catalog import GOLDEN_FILE, PACKAGE, Family
from kinitro.host.families.sources import own_paths
from kinitro.metadata import STAGED_METADATA, StagedFamily
from kinitro.results import SERVER_PACKAGES, STAGED_FILES_DIGEST

_WORKER_PACKAGES = ("worker", "render")
_PLAIN_IMPORT = (
    b'"""`kinitro.rl_interface`, by its short name."""\n\nfrom kinitro.rl_interface import *\n'
)
# Caches of compiled code are keyed by it, so it must not vary between stagings.
_MODIFIED = 1_700_000_000
_LARGE_BYTES = 1 << 20
_NOT_STAGED = {"README.md", "rl_interface.py", GOLDEN_FILE}
# Runs compare the metadata's version and limits by name, and the rest decides no episode.
_NO_BEHAVIOUR = {"metadata.json", "requirements.in"}
_COMMENT = re.compile(rb"(^|\s)#.*")
_PIN = re.compile(rb"([\w.-]+)==")


@dataclass(frozen=True)
class File:
    content: bytes
    executable: bool = False

    @property
    def mode(self) -> int:
        return 0o755 if self.executable else 0o644


Files = Mapping[str, File]


@dataclass(frozen=True)
class Context:
    facts: StagedFamily
    own: Files
    platform: Files
    files_digest: str
    """Of the family's own files that decide its behaviour. No upgrade of Kinitro changes it."""

    @property
    def files(self) -> Files:
        return {**self.own, **self.platform}

    def unpack(self, cache: Path) -> Path:
        """The context as a folder. Families share one `kinitro/`, and so its compiled code."""
        # The renderer's kernels are slow to compile, so they outlast changes to the rest.
        kernels = cache / "kernels" / digest(read_folder(PACKAGE / "render/fast"))[:16]
        kernels.mkdir(parents=True, exist_ok=True)
        platform = unpack_once(
            self.platform,
            cache / "platform" / digest(self.platform)[:16],
            {"kinitro/render/fast/__pycache__": kernels},
        )
        links = {name: platform / name for name in {"kinitro", "rl_interface.py"} - set(self.own)}
        folder = cache / "contexts" / f"{self.facts.family}-{self.facts.digest[:16]}"
        return unpack_once(self.own, folder, links)


def stage(family: Family) -> Context:
    metadata = family.metadata
    if family.folder is None or metadata is None:
        raise KinitroError(f"{family.name} is only a published image; use --runtime docker")
    platform = platform_files(*_WORKER_PACKAGES)
    own = {
        name: file
        for name, file in read_folder(family.folder).items()
        if not name.startswith("kinitro/")
    }
    if family.hand_written:
        # It may rely on any of its files as they are, its own copy of the interface too.
        platform = {name: file for name, file in platform.items() if name not in own}
        deciding = own.keys() - {"README.md", "requirements.in"}
    else:
        own = {name: own[name] for name in own.keys() - _NOT_STAGED}
        deciding = own.keys() - _NO_BEHAVIOUR
        # However it was saved, the same facts give the same digest.
        own["metadata.json"] = File(metadata.model_dump_json(indent=2).encode())
    named = {**own, **platform, STAGED_METADATA: File(family.name.encode())}
    facts = StagedFamily(family=family.name, metadata=metadata, digest=digest(named))
    own[STAGED_METADATA] = File(facts.model_dump_json().encode())
    pins = {"requirements.txt": _simulator_pins(own["requirements.txt"])}
    # An archive or another machine may lose a file's mode.
    files_digest = digest({name: File(own[name].content) for name in deciding} | pins)
    own[STAGED_FILES_DIGEST] = File(files_digest.encode())
    return Context(facts, own, platform, files_digest)


def _simulator_pins(requirements: File) -> File:
    """Drop comments and the pins of the worker's server, which `kinitro env lock` adds."""
    kept = []
    for line in re.sub(rb"\\\r?\n", b" ", requirements.content).splitlines():
        text = _COMMENT.sub(b"", line).strip()
        pin = _PIN.match(text)
        if text and not (pin and pin[1].decode().lower().replace("_", "-") in SERVER_PACKAGES):
            kept.append(text)
    return File(b"\n".join(kept))


def platform_files(*packages: str) -> dict[str, File]:
    """The package's top-level modules and the named subpackages, by their staged paths."""
    files = {f"kinitro/{path.name}": File(path.read_bytes()) for path in PACKAGE.glob("*.py")}
    for package in packages:
        for name, file in read_folder(PACKAGE / package).items():
            files[f"kinitro/{package}/{name}"] = File(file.content)
    return files | {"rl_interface.py": File(_PLAIN_IMPORT)}


def read_folder(folder: Path) -> dict[str, File]:
    """Its files, less caches, virtual environments and hidden ones such as `.env` and `.git`."""
    try:
        return {
            path.relative_to(folder).as_posix(): File(
                path.read_bytes(), bool(path.stat().st_mode & 0o100)
            )
            for path in own_paths(folder)
        }
    except OSError as error:
        raise KinitroError(f"cannot read {error.filename}: {error.strerror}") from error


def digest(files: Files) -> str:
    total = hashlib.sha256()
    for name, file in sorted(files.items()):
        total.update(b"%b\0%o\0%d\0" % (os.fsencode(name), file.mode, len(file.content)))
        total.update(file.content)
    return total.hexdigest()


def archive(files: Files) -> IO[bytes]:
    """A tar in a nameless temporary file, which leaves nothing behind."""
    stream = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    with tarfile.open(fileobj=stream, mode="w") as tar:
        for name, file in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(file.content), file.mode, _MODIFIED
            tar.addfile(entry, io.BytesIO(file.content))
    stream.seek(0)
    return stream


def unpack_once(files: Files, folder: Path, links: Mapping[str, Path]) -> Path:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / ".lock"):
        if not folder.exists():
            partial = folder.parent / ".partial"
            if partial.exists():
                shutil.rmtree(partial)
            for name, file in files.items():
                path = partial / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if len(file.content) < _LARGE_BYTES:
                    _write(file, path)
                else:
                    path.hardlink_to(_stored_once(file, folder.parent / ".assets"))
            for name, target in links.items():
                (partial / name).symlink_to(os.path.relpath(target, (folder / name).parent))
            partial.rename(folder)
    return folder


def _stored_once(file: File, store: Path) -> Path:
    """Each edit makes a new context, which should not cost another copy of the assets."""
    path = store / digest({"": file})
    # A family that wrote to its asset has changed the time.
    if not path.exists() or path.stat().st_mtime != _MODIFIED:
        store.mkdir(exist_ok=True)
        _write(file, store / ".partial")
        (store / ".partial").replace(path)
    return path


def _write(file: File, path: Path) -> None:
    path.write_bytes(file.content)
    path.chmod(file.mode)
    os.utime(path, (_MODIFIED, _MODIFIED))
