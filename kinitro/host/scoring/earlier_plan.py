"""Takes a new run's whole test from an earlier run, for `--plan-from`."""

from collections.abc import Mapping, Sequence
from typing import Any

from kinitro.errors import UsageError
from kinitro.host.families.catalog import Catalog, Family
from kinitro.runs.plan import FamilyRecord, Plan, differences


def refuse_own_settings(given: Mapping[str, Any]) -> None:
    """Raise if any of these flags has a value, since the earlier run sets them all."""
    if flags := [flag for flag, value in given.items() if value is not None]:
        raise UsageError(
            f"--plan-from takes the whole plan from that run, so leave out {', '.join(flags)}. "
            "To reuse only its seed, use --seed-from"
        )


def select_families(
    earlier: Plan, catalog: Catalog, envs: str | Sequence[str]
) -> dict[Family, list[str]]:
    """Find the earlier run's families. `envs` may give the folders of those not in the catalog."""
    known = catalog.families | {each.name: each for each in (catalog.select(envs) if envs else ())}
    given = [envs] if isinstance(envs, str) else envs
    if ids := [each for each in given if each.partition("/")[0] in catalog.families]:
        raise UsageError(f"--plan-from takes the ids from that run, so leave out {ids[0]}")
    if missing := [name for name in earlier.families if name not in known]:
        raise UsageError(
            f"that run needs the family {missing[0]}: work from its project, or name its folder"
        )
    return {known[name]: family.env_ids for name, family in earlier.families.items()}


def require_same_identity(earlier: Plan, families: Mapping[str, FamilyRecord]) -> None:
    """Raise if the new run could not be compared with the earlier one."""
    for name, then in earlier.families.items():
        before, after = then.build(families[name]), families[name].build(then)
        if then.golden is None:  # Its digest covers Kinitro too, so `compare` replays it instead.
            before, after = before | {"content": None}, after | {"content": None}
        if changed := differences(before, after):
            raise UsageError(
                f"{name} has changed since that run, so their scores could not be compared: "
                f"{'; '.join(changed[:4])}"
            )


def keep_deadlines(earlier: Plan, families: Mapping[str, FamilyRecord]) -> dict[str, float | None]:
    """Find the timeouts that give the deadlines which the earlier run had in force.

    They differ from its flags where a default has changed since.
    """
    timeouts = {"action_timeout": earlier.action_timeout, "warmup_timeout": earlier.warmup_timeout}
    pairs = [
        (then.metadata.deadlines, now.deadlines)
        for name, then in earlier.families.items()
        if then.metadata and (now := families[name].metadata)
    ]
    for field, deadline in (("action_timeout", "action"), ("warmup_timeout", "warmup")):
        if timeouts[field] or all(getattr(a, deadline) == getattr(b, deadline) for a, b in pairs):
            continue
        in_force = {getattr(then, deadline) for then, _ in pairs}
        if len(in_force) > 1:
            raise UsageError(
                f"that run's families had different {deadline} deadlines, which are no longer "
                "their defaults. Score one family at a time, with --seed-from and its timeouts"
            )
        timeouts[field] = in_force.pop()
    return timeouts
