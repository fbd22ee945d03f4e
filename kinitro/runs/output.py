"""Writes output into a folder that may be someone else's, and never through a link lying there."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kinitro.errors import KinitroError
from kinitro.runs.store import Run


def subfolder(parent: Path, name: str) -> Path:
    """Return a folder that Kinitro names and the user did not, unless it is a link."""
    if (folder := parent / name).is_symlink():
        raise KinitroError(f"{folder} is a link; remove it, or choose another place with --out")
    return folder


def default_folder(run: Run, name: str) -> Path:
    """Return where a run's output goes without --out: in its folder, or beside its export."""
    exported = run.folder != run.path
    return subfolder(
        subfolder(run.folder.parent, run.folder.name) if exported else run.folder, name
    )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a new file to write. If the block ends without an error, it takes the place of `path`.

    So the file appears whole, and a link at `path` is replaced while its target is left alone.
    """
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.touch(exist_ok=False)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
