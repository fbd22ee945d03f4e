"""A folder that installs with pip installs here, and each policy runs its own current code."""

import functools
import os
import subprocess
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kinitro.errors import KinitroError
from kinitro.host.building.builder import BuildOptions
from kinitro.host.building.requirements import read_requirements
from kinitro.host.policies.fingerprint import fingerprint
from kinitro.host.policies.image import build_context, build_image
from kinitro.host.policies.project import PolicyProject


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def wheel(folder, name, value, version="1.0"):
    """Write a wheel whose one module has this `VALUE`."""
    folder.mkdir(parents=True, exist_ok=True)
    about = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", f"VALUE = {value!r}")
        archive.writestr(
            f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{about}/RECORD", "")
    return path


def package(folder, name, value):
    setup = f"from setuptools import setup\nsetup(name={name!r}, py_modules=[{name!r}])"
    write(folder, {"setup.py": setup, f"{name}.py": f"VALUE = {value!r}"})
    os.utime(folder / f"{name}.py", (10**9, 10**9))  # As `cp -p` or an archive would leave it.


def policy(folder, requirements):
    write(folder, {"policy.py": "", "requirements.txt": requirements})
    return PolicyProject(folder)


def printing(*modules):
    return (
        f"import fastapi, {', '.join(modules)}; print({', '.join(f'{m}.VALUE' for m in modules)})"
    )


def values(project, *modules):
    command = [project.install().python, "-B", "-P", "-c", printing(*modules)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KINITRO_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def build(docker_engine):
    """Build a policy's image, and give the modules' values in it."""
    tags = []

    def run(project, *modules):
        tags.append(build_image(project, docker_engine, BuildOptions()))
        command = ["python", "-P", "-c", printing(*modules)]
        return docker_engine.containers.run(tags[-1], command, remove=True).decode().split()

    yield run
    for tag in set(tags):
        docker_engine.images.remove(tag, noprune=True)


def for_uv(folder, text):
    write(folder, {"requirements.txt": text})
    return read_requirements([folder / "requirements.txt"]).for_uv(
        lambda local: f"<{os.path.relpath(local.path, folder)}>"
    )


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "latin-1"]
)
def test_every_encoding_that_pip_takes_is_read(tmp_path, encoding):
    start = "#\r\n# -*- coding: latin-1 -*-\r\n" if encoding == "latin-1" else "\ufeff"
    text = f"{start}./modèle  # à nous\r\nsix \\\r\n  >=1".encode(encoding)
    assert for_uv(tmp_path, text)["requirements.txt"] == "<modèle>\nsix   >=1\n"


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("six[a,b]>=1 ; os_name == 'posix'", "six[a,b]>=1 ; os_name == 'posix'"),
        (
            "six==1 --hash sha256:ab \\\n --hash=sha256:cd",
            "six==1 --hash=sha256:ab --hash=sha256:cd",
        ),
        ("a @ git+https://example.com/a@v1#egg=a", "a @ git+https://example.com/a@v1#egg=a"),
        ("-e git+ssh://git@example.com/a#egg=a", "--editable git+ssh://git@example.com/a#egg=a"),
        ("-e.", "--editable <.>"),
        ("-e lib[gpu]", "--editable <lib>[gpu]"),
        ("--editable='../my lib'", "--editable <../my lib>"),
        ("lib/ ; os_name == 'nt'", "<lib> ; os_name == 'nt'"),
        ("a[b] @ file:my%20lib", "a[b] @ <my lib>"),
        ("a-1-py3-none-any.whl", "<a-1-py3-none-any.whl>"),
        ("${POLICY_PART}/lib", "<../lib>"),
        ("-i https://example.com/${POLICY_PART}", "--index-url https://example.com/${POLICY_PART}"),
        ("-i https://example.com\n-i https://example.org", "--index-url https://example.org"),
        ("--no-index -f wheels --prefer-binary", "--no-index\n--find-links <wheels>"),
    ],
)
def test_each_form_of_line_keeps_its_meaning(tmp_path, monkeypatch, line, written):
    monkeypatch.setenv("POLICY_PART", "..")
    assert for_uv(tmp_path, line)["requirements.txt"] == f"{written}\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("-r absent.txt", r"cannot read .*absent.txt"),
        ("-r requirements.txt", "includes itself"),
        ("six\n--no-deps", "line 2: option --no-deps not recognized"),
        ("# coding: none", "unknown encoding"),
    ],
)
def test_a_wrong_file_is_refused_by_name(tmp_path, text, complaint):
    with pytest.raises(KinitroError, match=complaint):
        for_uv(tmp_path, text)


@pytest.fixture
def of_every_kind(tmp_path):
    """A policy whose requirements name files in each way, inside its folder and outside."""
    folder = tmp_path / "my $policy"
    package(folder / "a lib's", "edited", "editable")
    package(tmp_path / "common/lib", "shared", "outside")
    wheel(folder / ".wheels", "single", "wheel")
    for version in ("1.0", "2.0rc1", "3.0"):
        wheel(folder / "lists/house", "pinned", version, version)
    listed = "--pre --find-links house\npinned\n-c ../../common/limits.txt\n../common/lib\n"
    write(tmp_path, {"common/limits.txt": "pinned<3", "my $policy/lists/base.txt": listed})
    text = (
        '-r lists/base.txt\n-e "./a lib\'s" --config-settings editable_mode=compat\n'
        "./.wheels/single-1.0-py3-none-any.whl\n./absent.whl ; os_name == 'nt'\n"
    ).replace("absent", "absent-1-py3-none-any")
    return policy(folder, text.encode("utf-16"))


KINDS = {"edited": "editable", "shared": "outside", "single": "wheel", "pinned": "2.0rc1"}


def test_requirements_may_name_files_and_installing_them_changes_no_fingerprint(of_every_kind):
    before, context = fingerprint(of_every_kind.file), build_context(of_every_kind)
    assert values(of_every_kind, *KINDS) == [*KINDS.values()]
    assert fingerprint(of_every_kind.file) == before
    assert build_context(of_every_kind) == context


@pytest.mark.parametrize(
    "name",
    ["common/limits.txt", "common/lib/shared.py", "my $policy/.wheels/single-1.0-py3-none-any.whl"],
)
def test_the_fingerprint_covers_what_requirements_name(of_every_kind, tmp_path, name):
    before = fingerprint(of_every_kind.file)
    write(tmp_path, {name: "# Changed."})
    assert fingerprint(of_every_kind.file) != before


@pytest.mark.proof
def test_what_evaluates_also_builds(of_every_kind, build):
    assert values(of_every_kind, *KINDS) == build(of_every_kind, *KINDS) == [*KINDS.values()]


@pytest.mark.proof
def test_an_image_installs_the_folder_itself(tmp_path, build):
    package(tmp_path / "policy", "itself", "here")
    assert build(policy(tmp_path / "policy", "-e ."), "itself") == ["here"]


@pytest.mark.proof
def test_an_own_dockerfile_that_copies_too_little_is_explained(tmp_path, build):
    dockerfile = "ARG BASE_IMAGE\nFROM $BASE_IMAGE\nCOPY requirements.txt /\nRUN cat base.txt"
    write(tmp_path / "policy", {"base.txt": "", "Dockerfile": dockerfile})
    with pytest.raises(KinitroError, match="names other files"):
        build(policy(tmp_path / "policy", "-r base.txt"))


def test_folders_with_the_same_editable_requirement_run_their_own_code(tmp_path):
    projects = [policy(tmp_path / name, "-e ./lib") for name in ("one", "two")]
    for project in projects:
        package(project.folder / "lib", "brain", "same")
        project.install()
    package(tmp_path / "two/lib", "brain", "changed")
    assert [values(project, "brain") for project in projects] == [["same"], ["changed"]]


def test_an_edit_of_a_local_package_or_wheel_is_installed_and_nothing_else_is(tmp_path):
    project = policy(tmp_path / "policy", "./lib\n./one-1.0-py3-none-any.whl\n-f house\ntwo")
    package(project.folder / "lib", "brain", "old")
    for value in ("old", "new"):
        write(project.folder, {"lib/brain.py": f"VALUE = {value!r}"})
        os.utime(project.folder / "lib/brain.py", (10**9, 10**9))
        wheel(project.folder, "one", value)
        wheel(project.folder / "house", "two", value)
        assert values(project, "brain", "one", "two") == [value] * 3
    before = project.install()
    write(project.folder, {"policy.py": "# Edited."})
    assert project.install() == before


@pytest.mark.parametrize("source", ["--no-index -f index/only", "--index-url index"])
def test_the_servers_packages_need_not_be_where_the_policys_are(tmp_path, source):
    path = wheel(tmp_path / "policy/index/only", "only", "found")
    write(path.parent, {"index.html": f'<a href="{path.name}">{path.name}</a>'})
    assert values(policy(tmp_path / "policy", f"{source}\nonly"), "only") == ["found"]


def test_a_pin_that_the_server_cannot_use_is_refused_and_not_replaced(tmp_path):
    path = wheel(tmp_path / "policy", "orjson", "too old")
    with pytest.raises(KinitroError, match=r"orjson==1\.0"):
        policy(path.parent, f"./{path.name}").install()


@pytest.fixture
def vendor_index(tmp_path):
    """Serve a vendor's package and an old copy of a common one."""
    for name, version in (("vendor", "1.0+cpu"), ("roman", "0.0.1")):
        path = wheel(tmp_path / "index/secret" / name, name, "vendor's", version)
        write(path.parent, {"index.html": f'<a href="{path.name}">{path.name}</a>'})
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "index")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("command", ["eval", pytest.param("build", marks=pytest.mark.proof)])
def test_indexes_are_merged_only_on_request(tmp_path, vendor_index, monkeypatch, request, command):
    monkeypatch.setenv("KINITRO_BUILD_NETWORK", "host")
    monkeypatch.setenv("VENDOR_KEY", "secret")
    text = f"--extra-index-url {vendor_index}/${{VENDOR_KEY}}\nvendor==1.0+cpu\nroman==5.0"
    project = policy(tmp_path / "policy", text)
    install = values if command == "eval" else request.getfixturevalue("build")
    with pytest.raises(KinitroError, match=r"(?s)regardless of the order.*UV_INDEX_STRATEGY="):
        install(project, "vendor")
    monkeypatch.setenv("UV_INDEX_STRATEGY", "unsafe-best-match")
    assert install(project, "vendor") == ["vendor's"]
    assert b"secret" not in build_context(project)["kinitro/install/requirements.txt"].content


@pytest.mark.proof
def test_a_policy_that_writes_to_its_folder_also_builds(tmp_path, docker_engine):
    write(tmp_path / "policy", {"notes/kept.txt": ""})
    tag = build_image(policy(tmp_path / "policy", ""), docker_engine, BuildOptions())
    command = ["sh", "-c", "mkdir .logs && touch notes/new notes/kept.txt && id -u"]
    try:
        assert docker_engine.containers.run(tag, command, remove=True) == b"10001\n"
    finally:
        docker_engine.images.remove(tag, noprune=True)


def test_a_pin_that_the_server_cannot_run_on_is_put_down_to_the_server(tmp_path):
    with pytest.raises(KinitroError, match=r"Kinitro's server .* needs: .*pydantic>=2\.10"):
        policy(tmp_path / "policy", "pydantic==2.7.4").install()
