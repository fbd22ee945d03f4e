"""Lists the files that make up a folder of code, leaving out what tools write beside them."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

_LOG = re.compile(r"\.(log(\.\d+)?|out)$|(^|[_.-])logs?\.(txt|csv|jsonl)$")
_MARKS_OF_OTHER_FOLDERS = {"pyvenv.cfg", "run.sqlite"}
_BUILD_OUTPUT = re.compile(r"(.*\.egg-info|build/(lib|(lib|temp|bdist)\.[^/]+))(/|$)")


def is_build_output(path: Path, packages: Collection[Path]) -> bool:
    """Tell whether setuptools writes this path as it installs one of these package folders."""
    return any(
        path.is_relative_to(package) and _BUILD_OUTPUT.match(path.relative_to(package).as_posix())
        for package in packages
    )


def entries(root: Path, packages: Collection[Path]) -> Iterator[Path]:
    """Yield files and folders. Links are followed, since weights kept elsewhere come in so."""
    packages = [package.resolve() for package in packages]
    seen: set[Path] = set()
    for name, folders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in seen or (
            seen and _MARKS_OF_OTHER_FOLDERS.intersection(files)
        ):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(
            each for each in folders if _counts(each) and not is_build_output(real / each, packages)
        )
        yield from (folder / each for each in (*folders, *filter(_counts, files)))


def _counts(name: str) -> bool:
    return not (name.startswith(".") or _LOG.search(name) or name == "__pycache__")
