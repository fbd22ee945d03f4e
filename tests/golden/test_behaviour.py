"""The episode loop and the renderer change only with their behaviour versions."""

import json
import platform

import pytest

from kinitro.results import BEHAVIOUR
from tests.golden.behaviour import RECORDED, episode_loop, renderer

ADVICE = (
    "If the change is meant, raise {} in kinitro.results.BEHAVIOUR, which keeps earlier runs apart "
    "from later ones. Then run `python -m tests.golden.behaviour`"
)


def recorded(part):
    return json.loads(RECORDED.read_text())[part].get(str(getattr(BEHAVIOUR, part)))


def test_the_episode_loop_changes_only_with_its_version(toy_worker):
    assert toy_worker.http.get("/health").json()["behaviour"] == BEHAVIOUR.model_dump()
    assert episode_loop(toy_worker) == recorded("episode_loop"), ADVICE.format("episode_loop")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the pixels were recorded on x86_64")
def test_the_renderer_changes_only_with_its_version():
    assert renderer() == recorded("renderer"), ADVICE.format("renderer")
