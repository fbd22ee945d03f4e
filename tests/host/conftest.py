import pytest

import kinitro
from kinitro import RuntimeOptions


@pytest.fixture
def score(toy_worker, tmp_path):
    """`kinitro.evaluate` on the shared worker, which spares each test a start."""
    folders = (tmp_path / f"run-{index}" for index in range(99))

    def evaluate(envs, policy, **keywords):
        runtime = RuntimeOptions("url", urls=[toy_worker.url])
        keywords = {"episodes": 1, "out": next(folders), "runtime": runtime} | keywords
        return kinitro.evaluate(envs, policy, **keywords)

    return evaluate
