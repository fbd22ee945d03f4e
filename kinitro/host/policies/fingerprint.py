"""Tells one state of a policy's folder from another, so that no run mixes two checkpoints."""

import hashlib
import logging
import os
import secrets
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from kinitro.errors import KinitroError

log = logging.getLogger("kinitro")
MAX_FILES = 100_000
LARGEST_READ = 64 << 10
"""A larger file is known by its size and date: a folder may hold many checkpoints, and data."""
_LOGS = (".log", ".out")
_MARKS_OF_OTHER_FOLDERS = {"pyvenv.cfg", "run.sqlite"}


def fingerprint(policy: Path) -> str:
    """Of a policy's file and of all beside it, since any of that may be its weights."""
    paths = list(islice(_entries(policy.parent), MAX_FILES + 1))
    if len(paths) > MAX_FILES:
        log.warning(
            "%s holds over %s files, too many to tell if the policy has changed, so this run "
            "cannot be resumed. Give the policy a folder of its own",
            *(policy.parent, f"{MAX_FILES:,}"),
        )
        return secrets.token_hex(6)
    total = hashlib.sha256(os.fsencode(policy.name))
    try:
        for path in sorted({policy, *paths}):
            # What we may not read, the policy may not either.
            if os.access(path, os.R_OK) and path.is_file():
                total.update(b"\0%b\0%b" % (bytes(path.relative_to(policy.parent)), _state(path)))
    except OSError as error:
        raise KinitroError(f"cannot read {error.filename}: {error.strerror}") from error
    return total.hexdigest()[:12]


def _entries(root: Path) -> Iterator[Path]:
    """Links are followed, since that is how weights kept elsewhere come into a folder."""
    seen: set[Path] = set()
    for name, folders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen or (seen and _MARKS_OF_OTHER_FOLDERS.intersection(files)):
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders[:] = sorted(filter(_counts, folders))
        yield from (folder / each for each in (*folders, *filter(_counts, files)))


def _counts(name: str) -> bool:
    return not (name.startswith(".") or name.endswith(_LOGS) or name == "__pycache__")


def _state(path: Path) -> bytes:
    facts = path.stat()
    if facts.st_size > LARGEST_READ:
        return b"%d %d" % (facts.st_size, facts.st_mtime_ns)
    return hashlib.sha256(path.read_bytes()).digest()
