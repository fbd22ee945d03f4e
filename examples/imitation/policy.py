"""Serves what `train.py` learned, from ./weights."""

from functools import partial
from pathlib import Path

import jax
import numpy as np
from network import load, predict

from kinitro.miner import Action, Episode, Observation

CONCURRENCY = 64  # It remembers nothing between calls.

FOLDER = Path("weights").absolute()
if not (FOLDER / "weights.eqx").is_file():
    raise SystemExit(f"there are no weights in {FOLDER}; run train.py first")
CONFIG, WEIGHTS = load(FOLDER)
PREDICT = jax.jit(partial(predict, CONFIG, WEIGHTS))
# Compiled now, so that no action's deadline has to cover it.
PREDICT(
    {name: np.zeros(shape, np.uint8) for name, shape in CONFIG.cameras.items()},
    np.zeros(len(CONFIG.state_mean), np.float32),
    0,
)


def act(obs: Observation, episode: Episode) -> list[Action]:
    prompt = obs.extra["task_prompt"]
    if prompt not in CONFIG.prompts:
        raise ValueError(f"it was not trained on {prompt!r}")
    images = {name: obs.get_image(name) for name in CONFIG.cameras}
    for name, shape in CONFIG.cameras.items():
        if list(images[name].shape) != shape:
            raise ValueError(f"it was trained on {name} at {shape}, not {images[name].shape}")
    state = obs.proprio_array(CONFIG.proprio).astype(np.float32)
    chunk = np.asarray(PREDICT(images, state, CONFIG.prompts.index(prompt)))
    return [Action.from_array(row, CONFIG.actions) for row in chunk]
