"""An episode depends on its seed and its actions, and on nothing else."""

import inspect
import os
import pickle
import random
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from kinitro.attachments import received, with_content
from kinitro.metadata import StagedFamily
from kinitro.worker.checks.outcome import Failed
from kinitro.worker.checks.subject import Subject
from kinitro.worker.checks.traces import Trace, difference, record

_SEEDS = 10
_FRESH_PROCESS_SECONDS = 1500.0
_OWN_GENERATOR = "Draw everything from `np.random.default_rng(seed)`, made in reset()"


class Request(BaseModel):
    """For the fresh process."""

    family: StagedFamily
    env_id: str
    options: dict[str, Any]


def reset_takes_a_seed(subject: Subject) -> str:
    reset = subject.open(images=False).reset
    if inspect.iscoroutinefunction(reset):
        raise Failed("reset is `async def`, and nothing awaits it. Write `def reset(self, seed)`")
    try:
        inspect.signature(reset).bind(0)
    except TypeError as error:
        raise Failed(f"reset(seed): {error}. Write `def reset(self, seed)`") from error
    deque(subject.play(0, "idle", steps=1, images=False), maxlen=0)
    return "reset takes a 63-bit seed"


def seed_repeats(subject: Subject) -> str:
    subject.discard()
    here = record(subject, 0)
    subject.discard()
    if part := difference(subject, here, _record_in_a_fresh_process(subject)):
        raise Failed(
            f"with the same seed, a fresh process differs in {part}. {_OWN_GENERATOR}; "
            "use no clock, process id, hash() or order of a set"
        )
    return f"a fresh process repeats {_compared(subject)}"


def seeds_differ(subject: Subject) -> str:
    episodes = set()
    for index in range(_SEEDS):
        # The idle policy, since any other's actions would differ by themselves.
        played = subject.play(index, "idle", steps=2, images=False)
        episodes.add(b"".join(np.asarray(each.env.state()).tobytes() for each in played))
    seen = f"{_SEEDS} seeds gave {len(episodes)} different starts"
    if len(episodes) <= _SEEDS // 2:
        raise Failed(f"{seen}. {_OWN_GENERATOR}, and have state() cover what was drawn")
    return seen


def global_random_is_unused(subject: Subject) -> str:
    traces = []
    for scramble in (1, 2):
        subject.discard()
        random.seed(scramble)
        np.random.seed(scramble)
        subject.open()
        before = _global_generators()
        traces.append(record(subject, 0))
        for name, state in _global_generators().items():
            if state != before[name]:
                raise Failed(f"an episode drew from or seeded the global {name}. {_OWN_GENERATOR}")
    if part := difference(subject, *traces):
        raise Failed(f"with other global random state, {part} differs. {_OWN_GENERATOR}")
    return "neither `random` nor `np.random` is touched"


def no_history(subject: Subject) -> str:
    subject.discard()
    alone = record(subject, 1)
    subject.discard()
    deque(subject.watch(2, subject.best_policy, 300), maxlen=0)
    deque(subject.watch(3, "random", 30), maxlen=0)
    if part := difference(subject, alone, record(subject, 1)):
        raise Failed(
            f"after other episodes, the same seed differs in {part}. "
            "Have reset() restore everything that a reset, a step or the expert writes"
        )
    return f"after two other episodes, a seed repeats {_compared(subject)}"


def observing_changes_nothing(subject: Subject) -> str:
    watched = record(subject, 0)
    if part := difference(subject, watched, record(subject, 0, images=False, observe=False)):
        raise Failed(
            f"when nothing is observed, {part} differs, so a run could not be verified. "
            "Have observe() write nothing, and draw from no generator that step() uses"
        )
    return "an episode is the same unobserved"


def _compared(subject: Subject) -> str:
    exact = subject.metadata.replay == "exact"
    return "every state, reward and pixel" if exact else "the start (its replay is tolerant)"


def _global_generators() -> dict[str, bytes]:
    return {
        "`random`": pickle.dumps(random.getstate()),
        "`np.random`": pickle.dumps(np.random.get_state()),
    }


def _record_in_a_fresh_process(subject: Subject) -> Trace:
    """Not a fork, which would share this one's imports and its hashing of strings."""
    request = Request(
        family=subject.bench._family,
        env_id=subject.env_id,
        options=with_content(subject.options.model_dump(mode="json"), received),
    )
    subject.monitor.enter("load", 0, _FRESH_PROCESS_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.json"
        path.write_text(request.model_dump_json(), encoding="utf-8")
        done = subprocess.run(
            [sys.executable, "-m", __package__, str(path)],
            env=os.environ | {"PYTHONHASHSEED": "random", "PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            check=False,
        )
        if done.returncode:
            last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise Failed(f"a fresh process could not play it ({done.returncode}): {last_words}")
        return Trace.model_validate_json(path.read_bytes())
