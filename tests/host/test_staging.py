import subprocess
import sys

import pytest

from kinitro import KinitroError, rl_interface
from kinitro.host.families.catalog import Catalog
from kinitro.host.families.staging import stage
from tests.runs.editing import edit_metadata, edit_toy
from tests.support.commands import ROOT


def staged():
    return stage(Catalog().family("toy"))


def test_a_context_has_the_worker_side_and_nothing_of_the_host(project):
    folder = project / "environments/toy"
    (folder / ".env").write_text("TOKEN=secret")
    before = sorted(folder.rglob("*"))
    context = staged()
    assert context.files["kinitro/rl_interface.py"].content == (
        (ROOT / rl_interface.__file__).read_bytes()
    )
    assert not [name for name in context.files if "host/" in name or name == ".env"]
    script = "import rl_interface as a, kinitro.rl_interface as b; assert a.Action is b.Action"
    subprocess.run(
        [sys.executable, "-c", script], cwd=context.unpack(project / "cache"), check=True
    )
    assert sorted(folder.rglob("*")) == before


def test_the_digest_follows_the_code_and_not_the_readme_or_caches(project):
    folder = project / "environments/toy"
    first = staged().facts.digest
    (folder / "README.md").write_text("About it.")
    (folder / "__pycache__").mkdir()
    (folder / "__pycache__/env.pyc").write_text("")
    assert staged().facts.digest == first
    (folder / "helper.py").write_text("")
    assert staged().facts.digest != first


def test_an_edit_of_the_code_costs_no_second_copy_of_a_large_asset(project):
    folder, content = project / "environments/toy", bytes(2 << 20)
    (folder / "mesh.bin").write_bytes(content)

    def asset_after(edit):
        (folder / "helper.py").write_text(edit)
        return staged().unpack(project / "cache") / "mesh.bin"

    first, second = asset_after("1"), asset_after("2")
    assert first != second
    assert first.samefile(second)
    second.write_bytes(b"spoilt")
    assert asset_after("3").read_bytes() == content


def test_nothing_in_the_package_names_a_family():
    names = [path.name for path in (ROOT / "environments").iterdir()]
    sources = {path: path.read_text().lower() for path in (ROOT / "kinitro").rglob("*.py")}
    assert not [
        (path, name) for path, text in sources.items() for name in names if f"{name}/" in text
    ]


def test_the_tests_simulators_have_the_families_pins():
    lock = dict(line.split("==") for line in (ROOT / "requirements.lock").read_text().split())
    for path in ROOT.glob("environments/*/requirements.txt"):
        for line in path.read_text().splitlines():
            name, version = line.split("==")
            assert lock.get(name, version) == version, f"{path}: run `make lock`"


def test_golden_trajectories_are_no_part_of_an_image(project):
    first = staged()
    (project / "environments/toy/golden.json").write_text("{}")
    assert staged() == first


def test_the_digest_of_its_own_files_follows_only_what_can_change_an_episode(project):
    first = staged()
    edit_metadata(project, description="Other words.", baselines={"idle_at_most": 0.5})
    edit_toy(project, "fastapi==", "# The server.\nFastAPI==9", "requirements.txt")
    assert staged().files_digest == first.files_digest
    assert staged().facts.digest != first.facts.digest
    edit_toy(project, "numpy==", "numpy==9", "requirements.txt")
    assert staged().files_digest != first.files_digest


@pytest.mark.parametrize(
    ("file", "source", "hand_written"),
    [
        ("env.py", "from kinitro import (\n    worker,\n)", False),
        ("env.py", "from kinitro import \\\n    spec, worker as w", False),
        ("env.py", "import os, kinitro.worker", False),
        ("env.py", "import os; from kinitro.worker.gym_env import GymEnv", False),
        ("env.py", "\ufeffif True: from kinitro import worker", False),
        ("env.py", "from kinitro import worker\ntype Later[T] = list[T]", False),
        ("deep/er/base.py", "from kinitro import worker", False),
        ("env.py", '''"""Unlike this:\n\nfrom kinitro import worker\n"""''', True),
        ("env.py", "from kinitro import rl_interface as worker", True),
    ],
    ids=range(9),
)
def test_formatting_does_not_decide_whose_loop_a_family_has(project, file, source, hand_written):
    folder = project / "environments/toy"
    (folder / "env.py").write_text("")
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_text(source)
    edit_metadata(project, max_timestep=60)
    family = Catalog().family("toy")
    assert family.hand_written == hand_written
    if not hand_written:
        with pytest.raises(KinitroError, match="Did you mean 'max_timesteps'"):
            stage(family)
