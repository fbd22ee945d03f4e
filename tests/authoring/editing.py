"""Copies of the template, with changes."""

import json

from kinitro.host.authoring.folders import TEMPLATE
from tests.support.commands import copy_family


def edited_template(project, edits=(), metadata=None, name="myenv"):
    folder = copy_family(TEMPLATE, project, name)
    source = (folder / "env.py").read_text()
    for old, new in edits:
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    (folder / "env.py").write_text(source)
    if metadata:
        path = folder / "metadata.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | metadata))
    return folder
