"""Takes a plan's settings from an earlier run: for `--plan-from`, and when resuming."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kinitro.errors import UsageError
from kinitro.host.families.catalog import Family
from kinitro.host.families.trust import family_for_run
from kinitro.runs.plan import FamilyRecord, Plan, differences
from kinitro.runs.store import Run

log = logging.getLogger("kinitro")


def refuse_own_settings(given: Mapping[str, Any]) -> None:
    """Raise if any of these flags has a value, since the earlier run sets them all."""
    if flags := [flag for flag, value in given.items() if value is not None]:
        raise UsageError(
            f"--plan-from takes the whole plan from that run, so leave out {', '.join(flags)}. "
            "To reuse only its seed, use --seed-from"
        )


def select_families(
    earlier: Run, served: Sequence[str], envs: str | Sequence[str]
) -> dict[Family, list[str]]:
    """Find the earlier run's families, as `verify` would. `envs` may give their folders."""
    folders = [envs] if isinstance(envs, str) else envs
    if ids := [each for each in folders if not Path(each, "env.py").is_file()]:
        raise UsageError(
            f"--plan-from takes the ids from that run, so leave out {ids[0]}. "
            "Only a family's folder may be given"
        )
    hint = "add the argument"
    return {
        family_for_run(earlier.path, name, served, folders, hint): family.env_ids
        for name, family in earlier.plan.families.items()
    }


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


def keep_deadlines(earlier: Plan, plan: Plan) -> Plan:
    """Give each family the default deadlines that it had in `earlier`, where they have changed."""
    families = dict(plan.families)
    for name, family in plan.families.items():
        then = earlier.families[name].default_deadlines if name in earlier.families else None
        if then and then != family.default_deadlines:
            families[name] = family.model_copy(update={"deadlines": then})
    kept = plan.model_copy(update={"families": families})
    for name in families:
        if (deadlines := kept.deadlines(name)) != plan.deadlines(name):
            log.warning(
                "%s keeps that run's deadlines, which are no longer its defaults: "
                "%g s for an action and %g s for warm-up",
                *(name, *deadlines),
            )
    return kept
