"""Policies that act at random, or stand still, within whatever spec they are sent."""

from kinitro.miner import Action, Episode, Observation
from kinitro.miner.definition import Definition


def act(obs: Observation, episode: Episode) -> Action:
    return episode.spec.action.sample(episode.rng)


def stand_still(obs: Observation, episode: Episode) -> Action:
    return episode.spec.action.idle()


MOCK = Definition(act=act, concurrency=1024)
IDLE_MOCK = Definition(act=stand_still, concurrency=1024)
