"""Arrays as models return them. torch and JAX are large, so they get a cached environment."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

from kinitro.host.policies.project import PolicyProject
from kinitro.miner import Action
from tests.miner.tools import kit
from tests.support.commands import printed_url, running

FOLDER = Path(__file__).with_name("tensors")


class OnAnotherDevice:
    """Behaves as a CuPy array does."""

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def tolist(self):
        return [0.5]


@pytest.mark.parametrize(
    "value",
    [
        *(np.array([0.5], dtype) for dtype in (">f8", "f2", "g", "c8")),
        *(np.float32(0.5), np.array(0.5), [np.array(0.5)], np.full((1, 1), 0.5), 0.5),
        *(np.full(4, 0.5)[::-4], np.ma.array([0.5]), csr_array([[0.5]]), OnAnotherDevice()),
    ],
)
def test_any_array_reaches_the_wire_with_its_values(value):
    def act(*_):
        return Action(continuous={"move": value}, extra={"note": value})

    with kit(act=act) as server:
        action = server.act(server.reset()).json()["action"]
    assert action["continuous"]["move"] == np.ravel(action["extra"]["note"]).tolist() == [0.5]


@pytest.mark.proof
def test_real_torch_and_jax(tmp_path):
    installation = PolicyProject(FOLDER).install()
    command = [installation.python, "-m", "pytest", "-q", "--noconftest", "-c", "/dev/null"]
    command += ["--rootdir", tmp_path, FOLDER / "cases.py"]
    subprocess.run(command, cwd=tmp_path, env=installation.environment, check=True)


@pytest.mark.proof
def test_a_bfloat16_torch_policy_solves_the_task(toy):
    with running("miner", "serve", FOLDER, "--port", 0) as process:
        result = toy.evaluate(0, base_url=printed_url(process))
    assert result["success"], result
