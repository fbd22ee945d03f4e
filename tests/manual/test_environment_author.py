"""Runs docs/adding-an-environment.md from top to bottom, outside the checkout."""

import os
import re
import subprocess
from pathlib import Path

from kinitro.host.authoring.checking import NAMES
from kinitro.metadata import Metadata
from tests.support.commands import KINITRO, ROOT, user_environment

PAGE = (ROOT / "docs/adding-an-environment.md").read_text()


def test_its_examples_run(tmp_path):
    path = os.pathsep.join([str(Path(KINITRO).parent), os.environ["PATH"]])
    printed = {}
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL):
        if named := re.match(r"(?:#|//) (\S+)\n", text):
            (tmp_path / named[1]).write_text(text[named.end() :])
        for command in text.splitlines() if language == "sh" else ():
            done = subprocess.run(
                ["sh", "-c", command],
                cwd=tmp_path,
                env=user_environment(PATH=path),
                capture_output=True,
                text=True,
                check=False,
            )
            assert done.returncode == 0, (command, done.stdout, done.stderr)
            printed[command.removeprefix("kinitro ")] = done.stdout
    assert "myenv/park" in printed["env list"]
    for shown in ("base_vel", "m/s", "84 x 84 x 3", "thrust", "-1 to 1", "image_size"):
        assert shown in printed["env info myenv/reach"]
    # The unedited template passes each check, with none skipped or not applicable.
    assert printed["env check myenv"].splitlines()[-1] == f"{4 + 2 * (len(NAMES) - 4)} passed"
    assert re.search(r"passed +expert +solved 10 of 10", printed["env check car"])
    assert "env python myenv train.py" in printed


def test_it_names_every_check_and_every_key():
    assert not [name for name in (*NAMES, *Metadata.model_fields) if f"`{name}`" not in PAGE]
