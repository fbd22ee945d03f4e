"""The content of a fleet's file options, ready to send to any worker that lacks it."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from kinitro.attachments import keep, read_path
from kinitro.errors import UsageError


class Shelf:
    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}
        """By SHA-256."""
        self._references: dict[Path, dict[str, str]] = {}

    def by_content(self, options: dict[str, Any], file_options: Collection[str]) -> dict[str, Any]:
        """`options`, with each path replaced by a reference. A path is read only once."""
        return options | {
            name: self._reference(name, Path(value))
            for name, value in options.items()
            if name in file_options and isinstance(value, str | os.PathLike)
        }

    def _reference(self, option: str, path: Path) -> dict[str, str]:
        if path not in self._references:
            try:
                name, content = read_path(path)
            except ValueError as error:
                raise UsageError(f"option {option}: {error}") from error
            self._references[path] = {"name": name, "sha256": keep(content, self.contents)}
        return self._references[path]
