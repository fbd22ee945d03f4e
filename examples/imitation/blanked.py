"""The same policy shown black pictures: what it scores here, it did not get by looking."""

import numpy as np
import policy

from kinitro.miner import Action, Episode, Observation

CONCURRENCY = policy.CONCURRENCY


def act(obs: Observation, episode: Episode) -> list[Action]:
    obs.rgb = {name: np.zeros_like(image) for name, image in obs.rgb.items()}
    return policy.act(obs, episode)
