"""A policy that wanders at random, in any environment. Put your model in its place."""

from kinitro.miner import Action, Episode, Observation

# Load weights here: this runs once, in this folder.

# Episodes that may play at once. Delete this line if the model keeps an episode's memory itself,
# or in a global: it then gets one episode at a time.
CONCURRENCY = 64

HOLD_STEPS = 10


def reset(episode: Episode) -> dict[str, Action]:
    """Start an episode. What this returns is `episode.state`: keep its memory there."""
    return {}


def act(obs: Observation, episode: Episode) -> Action:
    """Give the next action, or a list of them to be played in a row.

    `obs.images`, `obs.proprio` and `obs.extra["task_prompt"]` are what the robot senses.
    `episode.spec` describes every channel. For MetaWorld, an action is
    `Action(continuous={"ee_twist": [x, y, z, 0, 0, 0], "gripper": [closed]})`.
    """
    if episode.step % HOLD_STEPS == 0:
        episode.state["heading"] = episode.spec.action.sample(episode.rng)
    heading: Action = episode.state["heading"]
    return heading
