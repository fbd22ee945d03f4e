"""What a reader must be told of a comparison, where no setting of the runs shows it."""

from collections.abc import Iterator, Sequence

from kinitro.errors import one_line
from kinitro.runs.entries import Entry
from kinitro.runs.store import Run

_CHANGED_POLICIES = ("expert", "random")


def caveats(entries: Sequence[Entry]) -> list[str]:
    """List them, each as a sentence with no full stop."""
    runs = list(dict.fromkeys(entry.run for entry in entries))
    found = [*_left_out(runs), *_inferred(runs), *_changed_policies(entries)]
    return list(dict.fromkeys(map(one_line, found)))


def _left_out(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        if run.withheld:
            yield (
                f"{run.path.name} is an export that leaves out {len(run.withheld)} of its round's "
                f"{run.round_size} entrants, so it shows no rank in that round"
            )


def _inferred(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        start = f"{run.path.name} is a run of Kinitro {run.kinitro_version}"
        for name, record in run.plan.families.items():
            theirs = filter(None, (other.plan.families.get(name) for other in runs))
            rivals = [each for each in theirs if each.digest != record.digest]
            if rivals and name in run.replayed:
                yield (
                    f"{start}. That it played the same {name} is inferred from replays of its "
                    "actions, which do not check what its policies saw"
                )
            elif record.golden is None and any(
                each.golden and each.version == record.version for each in rivals
            ):
                yield (
                    f"{start}. That it played the same {name} is inferred from the version "
                    "alone, with no replay"
                )


def _changed_policies(entries: Sequence[Entry]) -> Iterator[str]:
    built_in = [
        entry for entry in entries if entry.run.plan.entrants[entry.entrant] in _CHANGED_POLICIES
    ]
    older = [entry.label for entry in built_in if entry.run.older]
    newer = [entry.label for entry in built_in if not entry.run.older]
    if older and newer:
        yield (
            "The built-in policies expert and random changed after Kinitro 0.2.1, so a difference "
            f"between {', '.join(older)} and {', '.join(newer)} may come from that change"
        )
