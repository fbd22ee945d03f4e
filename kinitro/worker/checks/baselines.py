"""The expert solves the task, and doing nothing or anything does not."""

from collections.abc import Callable

from kinitro.metadata import Rates
from kinitro.worker.checks.outcome import Failed, NotApplicable, Warned
from kinitro.worker.checks.subject import Subject

# A small sample that misses its mark is widened before it is judged.
_WIDENING = 5


def expert_succeeds(subject: Subject) -> str:
    least = _rates(subject).expert_at_least
    if subject.best_policy != "expert":
        if least is None:
            raise NotApplicable("it has no expert")
        raise Failed("metadata.json declares expert_at_least, but there is no expert(). Write one")
    if least is None:
        raise Failed('it has an expert. Declare its rate as "baselines": {"expert_at_least": ...}')
    advice = "Fix expert() or the success rule, or lower expert_at_least in metadata.json"
    return _hold(subject, "expert", lambda rate: rate >= least, f"at least {least:.0%}", advice)


def idle_fails(subject: Subject) -> str:
    return _stays_under(subject, "idle", _rates(subject).idle_at_most)


def random_fails(subject: Subject) -> str:
    seen = _stays_under(subject, "random", _rates(subject).random_at_most)
    env = subject.open(images=False)
    if env.spec.action.extra and not env.has_random_action():
        raise Warned(f"{seen}, but it sent only empty text. Write random_action()")
    return seen


def _rates(subject: Subject) -> Rates:
    return subject.metadata.baselines.of(subject.env_id.partition("/")[2])


def _stays_under(subject: Subject, policy: str, most: float) -> str:
    advice = f"Tighten the success rule or the starts, or raise {policy}_at_most in metadata.json"
    return _hold(subject, policy, lambda rate: rate <= most, f"at most {most:.0%}", advice)


def _hold(
    subject: Subject, policy: str, holds: Callable[[float], bool], declared: str, advice: str
) -> str:
    successes = played = 0
    for sample in (subject.episodes, _WIDENING * subject.episodes):
        successes += sum(subject.succeeds(index, policy) for index in range(played, sample))
        played = sample
        seen = f"solved {successes} of {played}; declared: {declared}"
        if holds(successes / played):
            return seen
    raise Failed(f"the {policy} policy {seen}. {advice}")
