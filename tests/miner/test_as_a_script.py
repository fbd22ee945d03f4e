"""A policy's file sees what it would under `python policy.py`."""

import signal
import subprocess
import sys

import pytest

from tests.support.commands import kinitro, printed_url, running

SCRIPT = """
import argparse, asyncio, multiprocessing, pickle, sqlite3, threading, time
from pathlib import Path

from parts.gain import GAIN

from kinitro.miner import Action

parser = argparse.ArgumentParser()
parser.add_argument("--weights", default="model.pkl")
WEIGHTS = Path(parser.parse_args().weights)


class Model:
    def __call__(self, offset):
        return min(offset, GAIN)


if __name__ == "__main__":
    WEIGHTS.write_bytes(pickle.dumps(Model()))
MODEL = pickle.loads(WEIGHTS.read_bytes())
DATABASE = sqlite3.connect(":memory:")  # It works only on the thread that opened it.


def reset(episode):
    asyncio.run(asyncio.sleep(0))
    for method in ("fork", "spawn"):
        helper = multiprocessing.get_context(method).Process(target=time.sleep, args=(600,))
        helper.start()
        time.sleep(0.1)
        helper.terminate()
        helper.join()


def choose(obs):
    DATABASE.execute("SELECT 1")
    return Action(continuous={"move": MODEL(obs.proprio["offset"][0])})
"""
ENDINGS = [
    "def act(obs, episode): return choose(obs)",
    "async def act(obs, episode): return choose(obs)",
    "def act_batch(observations, episodes): return [*map(choose, observations)]",
]


@pytest.mark.parametrize("ending", ENDINGS)
def test_its_pickles_modules_arguments_and_thread_are_a_scripts(tmp_path, toy, ending):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/gain.py").write_text("GAIN = 0.5")
    (tmp_path / "policy.py").write_text(SCRIPT + ending)
    subprocess.run([sys.executable, "policy.py"], cwd=tmp_path, check=True)
    with running("miner", "serve", tmp_path, "--port", 0) as process:
        result = toy.evaluate(0, base_url=printed_url(process))
        assert result["success"], result


def test_a_pickle_of_another_scripts_class_is_explained(tmp_path):
    (tmp_path / "policy.py").write_text("import pickle\npickle.loads(b'c__main__\\nNet\\n.')")
    with running("miner", "serve", tmp_path, "--port", 0) as process:
        assert "Import that class in policy.py" in process.stderr.read()
    (tmp_path / "policy.py").write_text("import argparse\nargparse.ArgumentParser().error('no')")
    assert "it exited with 2" in kinitro("miner", "serve", tmp_path, "--port", 0, status=1).stderr


def test_a_signal_stops_a_policy_that_hangs_in_native_code(tmp_path, toy):
    (tmp_path / "policy.py").write_text(
        "import hashlib\n"
        "def act(obs, episode):\n"
        "    if episode.step:\n"
        "        hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)\n"
        "    return episode.spec.action.idle()\n"
    )
    with running("miner", "serve", tmp_path, "--port", 0) as process:
        try:
            assert toy.evaluate(0, base_url=printed_url(process), action_timeout=0.2)["error"]
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
        finally:
            process.kill()
