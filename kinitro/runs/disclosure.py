"""What may be shown of a run whose seed is still secret."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import orjson

from kinitro.errors import Blame, one_line
from kinitro.runs.plan import Slot
from kinitro.runs.store import Run

HIDDEN = "[seed]"
WITHHELD = "[withheld]"
Redaction = Callable[[str, int], str]
"""Takes an episode's error message and its scene's seed, and returns the text to show."""

_LONGEST_OPTION = 80
_SHORTEST_SEED = 6
"""A shorter number may be a step or a status, and to hide that would tell what the seed is."""
_MODULI = (2**32, 2**31, 2**32 - 1, 2**31 - 1)
_NAMED_SEED = re.compile(r"((?<!\[)seed\W{1,4}?)-?(?=[a-f]*[0-9])\w+(?:[.,+]\w+)*", re.I)
_CUT_NUMBER = re.compile(r"[0-9][0-9a-f,_]{3,40}(?=\.\.\.$)", re.I)
"""What is left of a number where a long message was cut short."""
_STEP = re.compile(r"step [0-9]+: ")
_REFUSED_VALUE = re.compile(r"(channel .*?: expected .*?, got )(?!nothing: |length [0-9]+$).*")
_CAUSE = re.compile(
    r"(?:/\w+: )?(?:"
    r"(?:timed out: no full reply|the connection failed: |the server closed the connection).*"
    r"|HTTP [0-9]{3}\b"
    r"|channel '\w+': expected .*"
    r"|the environment failed in \w+: \w+"
    r"|)"
)
"""The start of a message that is in Kinitro's own words, and so says nothing of the scene."""


class CommonError(NamedTuple):
    fault: Blame
    error: str
    episodes: int
    example: Slot


def without_seed(text: str, *seeds: int) -> str:
    """Redact the seeds, whole or cut to fit an older generator, however they are written."""
    numbers = {
        number
        for seed in seeds
        for number in (seed, seed >> 32, -seed % 2**32, *(seed % each for each in _MODULI))
    }
    forms = {format(number, style) for number in numbers for style in ("d", ",", "_", "x", "X")}
    # As a float, of which a run's seed may be too large to make one.
    forms |= {f"{float(each):{style}}" for each in numbers if each < 2**64 for style in ("", ".0f")}
    text = _NAMED_SEED.sub(rf"\1{HIDDEN}", text)
    for form in sorted(forms, key=len, reverse=True):
        if len(form) >= _SHORTEST_SEED:
            text = text.replace(form, HIDDEN)
    return _CUT_NUMBER.sub(HIDDEN, text)


def seed_redaction(run: Run) -> Redaction:
    return lambda error, seed: without_seed(error, seed, run.plan.seed)


def scene_redaction(run: Run) -> Redaction:
    """Return a redaction that also withholds whatever might describe a scene or its solution.

    A simulator's or a policy's own words can quote anything. They are shown only if two different
    scenes gave the very same words, which then tell neither from the other.
    """

    def split(error: str, seed: int) -> tuple[str, str]:
        text = without_seed(error, seed, run.plan.seed)
        step = _start(_STEP, text)
        return step, _REFUSED_VALUE.sub(rf"\1{WITHHELD}", text.removeprefix(step))

    rows = run.query("SELECT DISTINCT error, seed FROM episodes WHERE error NOT NULL")
    scenes = Counter(words for words, _ in {(split(*row)[1], row["seed"]) for row in rows})

    def redact(error: str, seed: int) -> str:
        step, words = split(error, seed)
        cause = _start(_CAUSE, words)
        if scenes[words] > 1 or cause == words:
            return step + words
        return f"{step}{cause} {WITHHELD}".strip()

    return redact


def _start(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.match(text)
    return found[0] if found else ""


def names_a_seed(name: str) -> bool:
    """For options and metrics, which may hold a seed of their family's own."""
    return "seed" in name.lower()


def shown_option(name: str, value: object) -> str:
    """Short. One that holds a file's content is named by its hash, since that may be secret."""
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    if names_a_seed(name):
        return HIDDEN
    if len(text) > _LONGEST_OPTION:
        return f"content {hashlib.sha256(text.encode()).hexdigest()[:12]}"
    return one_line(text)


def common_errors(run: Run, redact: Redaction | None = None) -> list[CommonError]:
    """List each entrant's messages, commonest first. By default only the seeds are redacted."""
    redact = redact or seed_redaction(run)
    counts: Counter[tuple[str, Blame, str]] = Counter()
    first: dict[tuple[str, Blame, str], Slot] = {}
    for entrant, env_id, episode, fault, error, seed in run.query(
        "SELECT entrant, env_id, episode, fault, coalesce(error, ''), seed FROM episodes "
        "WHERE fault NOT NULL ORDER BY position"
    ):
        key = entrant, fault, redact(error, seed)
        counts[key] += 1
        first.setdefault(key, Slot(entrant, env_id, episode))
    return [
        CommonError(key[1], one_line(key[2]), count, first[key])
        for key, count in counts.most_common()
    ]
