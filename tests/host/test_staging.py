import subprocess
import sys

from kinitro import rl_interface
from kinitro.host.families.catalog import Catalog
from kinitro.host.families.staging import stage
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
