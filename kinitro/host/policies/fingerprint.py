"""Tells one state of a policy's folder from another, so that no run mixes two checkpoints."""

import hashlib
import logging
import os
import secrets
from itertools import islice
from pathlib import Path

from kinitro.errors import KinitroError
from kinitro.host.building.contents import entries
from kinitro.host.policies.project import requirements_of

log = logging.getLogger("kinitro")
MAX_FILES = 100_000
LARGEST_READ = 64 << 10
"""A larger file is known by its size and date: a folder may hold many checkpoints, and data."""


def fingerprint(policy: Path) -> str:
    """Hash a policy's file, all beside it (any may be weights), and what its requirements name."""
    if (states := file_states(policy)) is None:
        log.warning(
            "%s holds over %s files, too many to tell if the policy has changed, so this run "
            "cannot be resumed. Give the policy a folder of its own",
            *(policy.parent, f"{MAX_FILES:,}"),
        )
        return secrets.token_hex(6)
    total = hashlib.sha256(os.fsencode(policy.name))
    for name, state in states.items():
        total.update(b"\0%b\0%b" % (bytes(name), state))
    return total.hexdigest()[:12]


def file_states(policy: Path) -> dict[Path, bytes] | None:
    """Read what tells each of a policy's files from an edited one. None if there are too many."""
    requirements = requirements_of(policy.parent)
    paths = list(islice(entries(policy.parent, requirements.packages), MAX_FILES + 1))
    files = {path.relative_to(policy.parent): path for path in (policy, *paths)}
    named = [*requirements.listings[1:], *(local.path for local in requirements.local)]
    known = {path.resolve() for path in (policy.parent, *paths)} if named else set()
    for index, root in enumerate(each for each in named if each.resolve() not in known):
        # No name in the folder starts with a dot, so these cannot be taken for its files.
        found = (root, *islice(entries(root, requirements.packages), MAX_FILES))
        files |= {f".{index}" / path.relative_to(root.parent): path for path in found}
    if len(files) > MAX_FILES:
        return None
    try:
        return {
            name: _state(path)
            for name, path in sorted(files.items())
            # What we may not read, the policy may not either.
            if os.access(path, os.R_OK) and path.is_file()
        }
    except OSError as error:
        raise KinitroError(f"cannot read {error.filename}: {error.strerror}") from error


def _state(path: Path) -> bytes:
    facts = path.stat()
    if facts.st_size > LARGEST_READ:
        return b"%d %d" % (facts.st_size, facts.st_mtime_ns)
    return hashlib.sha256(path.read_bytes()).digest()
