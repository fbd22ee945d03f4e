"""An expert's episodes have to show a learner every action value that matters."""

from collections import defaultdict

import numpy as np
import pytest

from tests.golden import FOLDERS
from tests.support.families import open_env, start

pytestmark = pytest.mark.filterwarnings("ignore:Constant")


def expert_actions(family, task, episodes):
    env = open_env(FOLDERS[family], task)
    for seed in range(episodes):
        episode = start(env, seed)
        while not episode.finished:
            episode.step(episode.expert())
        assert episode.last.success
        yield from episode.actions


@pytest.mark.parametrize(
    ("family", "task", "without_effect"),
    [
        ("_template", "park", []),
        ("metaworld", "pick-place-v3", ["ee_twist[3]", "ee_twist[4]", "ee_twist[5]"]),
        ("robomanip", "pick-v0", []),
        ("procthor", "lite-v0", []),
    ],
)
def test_every_action_value_that_has_an_effect_varies(family, task, without_effect):
    values = defaultdict(list)
    for action in expert_actions(family, task, 4):
        for name, channel in (action["continuous"] | action.get("discrete", {})).items():
            for index, value in enumerate(np.ravel(channel)):
                values[f"{name}[{index}]"].append(value)
    assert [name for name, each in values.items() if np.std(each) < 0.01] == without_effect


def test_the_household_expert_aims_all_over_the_image_and_before_it_interacts():
    actions = list(expert_actions("procthor", "lite-v0", 25))
    aims = np.array([action["continuous"]["aim"] for action in actions])
    interacts = np.array([action["discrete"]["interact"] > 0 for action in actions])
    assert (np.ptp(aims[interacts], axis=0) > 0.3).all()
    assert np.median(np.linalg.norm(aims[interacts] - 0.5, axis=1)) > 0.1
    assert len(np.unique(aims[~interacts], axis=0)) > len(actions) / 2
