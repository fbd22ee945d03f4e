"""The same policy with the smallest change to its pictures: one level, in one pixel's red.

The outcomes that this changes are ones that any two renderers may disagree on.
"""

import policy

from kinitro.miner import Action, Episode, Observation

CONCURRENCY = policy.CONCURRENCY


def act(obs: Observation, episode: Episode) -> list[Action]:
    for image in obs.rgb.values():
        height, width, _ = image.shape
        image[height // 2, width // 2, 0] ^= 1
    return policy.act(obs, episode)
