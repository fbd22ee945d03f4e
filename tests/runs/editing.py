"""Changes the toy family in a project, as its author would."""

import json


def edit_toy(project, old, new, file="env.py"):
    path = project / "environments/toy" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def edit_metadata(project, **fields):
    path = project / "environments/toy/metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))
