"""Golden trajectories: one file for each built-in family, and one for the template."""

from tests.support.commands import ROOT

FOLDERS = {
    path.parent.name: path.parent
    for path in sorted([*ROOT.glob("environments/*/env.py"), ROOT / "_template/env.py"])
}
