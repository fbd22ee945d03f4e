"""Plays a failed episode in this process, with no deadline, and stops where it fails.

`kinitro env debug` runs it, with the descriptor of a file that holds the `Failure`.
"""

import faulthandler
import importlib
import os
import pdb
import sys
import traceback
from typing import Any

from pydantic import BaseModel

from kinitro.errors import EnvironmentFault, KinitroError
from kinitro.metadata import StagedFamily
from kinitro.rl_interface import Action
from kinitro.worker.episode import Episode, Limits, play
from kinitro.worker.policies.local import BUILT_IN, Recording
from kinitro.worker.server.nursery import file_options


class Failure(BaseModel):
    family: StagedFamily
    env_id: str
    seed: int
    options: dict[str, Any]
    max_timesteps: int | None
    actions: list[Action]
    built_in: str | None
    """A built-in policy plays again itself, since the family's part in it may be what failed."""
    policy_seed: int
    images: bool


def play_again(failure: Failure) -> Episode:
    actor = importlib.import_module("env").Actor(failure.family)
    for name in file_options(type(actor)):
        if isinstance(failure.options.get(name), str):  # The run may be a stranger's.
            raise KinitroError(f"the run is edited: its option {name} names a path")
    options = actor._checked_options(failure.options)
    images = failure.images and failure.built_in is None
    env = actor._open(actor._checked_id(failure.env_id), options, images)
    episode = Episode(env, Limits.of(failure.family.metadata, failure.max_timesteps), images)
    if failure.built_in is None:
        play(episode, Recording(failure.actions, observes=True), failure.seed)
    else:
        play(episode, BUILT_IN[failure.built_in](failure.policy_seed), failure.seed)
    return episode


def main() -> None:
    faulthandler.enable()
    with os.fdopen(int(sys.argv[1]), "rb") as file:
        failure = Failure.model_validate_json(file.read())
    try:
        episode = play_again(failure)
    except EnvironmentFault as fault:
        cause = fault.__cause__ or fault
        traceback.print_exception(cause)
        if sys.stdin.isatty():
            pdb.post_mortem(cause.__traceback__)
        sys.exit(1)
    except KinitroError as error:
        sys.exit(f"error: {error}")
    print(f"It did not fail this time, in {len(episode.actions)} steps.")


if __name__ == "__main__":
    main()
