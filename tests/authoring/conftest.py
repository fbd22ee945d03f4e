import sys

import pytest

from kinitro.host.families.catalog import Family
from kinitro.host.families.staging import stage
from kinitro.metadata import STAGED_METADATA_VARIABLE
from tests.support.families import load_family


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Sets this process up as `kinitro env python` would, and gives the family's Actor."""

    def enter_family(folder, name=None):
        facts = stage(Family(name or folder.name, folder)).facts
        (tmp_path / "staged.json").write_text(facts.model_dump_json())
        monkeypatch.setenv(STAGED_METADATA_VARIABLE, str(tmp_path / "staged.json"))
        monkeypatch.setitem(sys.modules, "env", load_family(folder))
        return sys.modules["env"].Actor(facts)

    return enter_family
