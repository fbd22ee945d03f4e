"""Reads the manual's code blocks, and runs a page as a reader would follow it."""

import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.support.commands import KINITRO, ROOT, user_environment

FILE_NAME = re.compile(r"[\w./-]+\.\w+")
# Background commands end with the page. `make` and `source` set up the checkout, as CI does.
_PRELUDE = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT; make() { :; }; source() { :; }"


class Block(NamedTuple):
    language: str
    title: str
    text: str


def blocks(page):
    """`page` is a path from the root. A fence may carry `title="..."`."""
    text = (ROOT / page).read_text()
    found = re.findall(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```$', text, re.M | re.S)
    assert 2 * len(found) == text.count("```"), f"a fence in {page} names no language"
    return [Block(*each) for each in found]


def titled(page):
    return {block.title: block.text for block in blocks(page) if block.title}


def executed(text):
    exec(text, names := {})
    return names


def section(page, heading):
    """The blocks under one heading of a page."""
    text = (ROOT / page).read_text().partition(f"# {heading}\n")[2].partition("\n## ")[0]
    return [block for block in blocks(page) if block.text in text]


def follow(page, folder, *, heading=None, replacing=None, **variables):
    """Saves each block titled with a file's name, and runs the other shell and Python blocks.

    `replacing` swaps texts that are the reader's own to fill in. Gives what was printed.
    """
    script = []
    for language, title, text in section(page, heading) if heading else blocks(page):
        if FILE_NAME.fullmatch(title):
            script.append(f"mkdir -p {Path(title).parent}; printf %s {shlex.quote(text)} > {title}")
        elif language == "sh":
            script.append(text)
        elif language == "python":
            script.append(f"python -c {shlex.quote(text)}")
    assert script
    text = "\n".join(script)
    for old, new in (replacing or {}).items():
        assert old in text, f"{page} no longer has {old!r}"
        text = text.replace(old, new)
    path = os.pathsep.join([str(Path(KINITRO).parent), os.environ["PATH"]])
    return subprocess.check_output(
        ["bash", "-eo", "pipefail", "-c", f"{_PRELUDE}\n{text}"],
        cwd=folder,
        env=user_environment(PATH=path, **variables),
        text=True,
    )
