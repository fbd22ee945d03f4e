"""Which files in a folder are a family's own, and whether they import the platform's worker."""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path

from kinitro.errors import KinitroError


def own_paths(folder: Path) -> Iterator[Path]:
    """Yield its files, less caches, virtual environments, runs and hidden ones."""
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if not path.is_dir():
            yield path
        elif not (path / "pyvenv.cfg").exists() and not (path / "run.sqlite").exists():
            yield from own_paths(path)


def imports_worker(folder: Path) -> bool:
    """Tell whether any of a family's Python files imports `kinitro.worker`."""
    try:
        return _imports_worker(folder / "env.py") or any(
            _imports_worker(path)
            for path in own_paths(folder)
            # A copy of the platform imports itself, and is not staged.
            if path.suffix == ".py" and not path.is_relative_to(folder / "kinitro")
        )
    except OSError as error:
        raise KinitroError(f"cannot read {error.filename}: {error.strerror}") from error


def _imports_worker(path: Path) -> bool:
    source = path.read_bytes() if path.is_file() else b""
    if b"kinitro" not in source or b"worker" not in source:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns when the file is imported.
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # It may be for a later Python. Yes is the safe answer, since its metadata is then checked.
        return True
    names = (name for node in ast.walk(tree) for name in _dotted_names(node))
    return any(name.split(".")[:2] == ["kinitro", "worker"] for name in names)


def _dotted_names(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return []
