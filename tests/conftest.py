import os
import subprocess
from ctypes.util import find_library

import pytest
from hypothesis import settings

from kinitro.errors import KinitroError
from kinitro.host.building import engine
from kinitro.worker.process_settings import PROCESS_SETTINGS
from tests.support.commands import ROOT, TOY, copy_family, served

# Before NumPy loads, so that a simulator in this process computes as one in a worker does.
os.environ.update(PROCESS_SETTINGS | dict(os.environ))
HAS_GL = bool(find_library("EGL"))
os.environ["MUJOCO_GL"] = "egl" if HAS_GL else "disable"
PROGRAMS = ("docker", "git", "openssl", "ssh", "ssh-keygen")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Outside CI, a test that needs a system package which is absent is skipped, by name."""
    try:
        return (yield)
    except Exception as error:
        if not os.environ.get("CI"):
            if not HAS_GL and "renderer=gl needs EGL" in str(error):
                pytest.skip("OpenGL is not installed")
            if isinstance(error, FileNotFoundError) and error.filename in PROGRAMS:
                pytest.skip(f"{error.filename} is not installed")
        raise


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder of a user who has the toy family."""
    copy_family(TOY, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def toy_worker():
    with served(TOY, "--slots", 4) as worker:
        yield worker


@pytest.fixture(scope="session")
def docker_engine():
    """A real engine, with KINITRO_BASE_IMAGE set to an image that it has."""
    lacking = pytest.fail if os.environ.get("CI") else pytest.skip
    try:
        client = engine.connect()
    except KinitroError as error:
        lacking(str(error))
    if not os.environ.get("KINITRO_BASE_IMAGE"):
        # Tests reach no registry, so they build on the stand-in.
        made = subprocess.run(
            ["make", "base-image"], cwd=ROOT, capture_output=True, text=True, check=False
        )
        if made.returncode:
            lacking(f"set KINITRO_BASE_IMAGE, since `make base-image` failed: {made.stderr[-200:]}")
        os.environ["KINITRO_BASE_IMAGE"] = made.stdout.split()[-1]
    yield client
    client.close()
