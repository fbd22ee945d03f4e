"""A policy that acts at random within whatever spec it is sent."""

from kinitro.miner import Action, Episode, Observation
from kinitro.miner.definition import Definition


def act(obs: Observation, episode: Episode) -> Action:
    return episode.spec.action.sample(episode.rng)


MOCK = Definition(act=act, concurrency=1024)
