"""The success rates that a run's families publish for policies that observe nothing."""

from kinitro.errors import one_line
from kinitro.runs.plan import Plan

_OBSERVATION_OPTIONS = {"privileged", "prompt", "renderer", "cameras", "image_size", "depth"}
"""Kinitro's own options that change only what a policy is sent, which a blind one ignores."""


def blind_rates(plan: Plan) -> dict[str, float]:
    """Return the published rate of each id that has one, where it holds for this run."""
    return {
        env_id: rate
        for family in plan.families
        if _difference(plan, family) is None
        for env_id, rate in _published(plan, family).items()
    }


def blind_notes(plan: Plan) -> list[str]:
    """Say what the blind rates mean, and why any are left out."""
    notes = [
        f"{family} has no blind rate here, since {difference}."
        for family in plan.families
        if _published(plan, family) and (difference := _difference(plan, family))
    ]
    meaning = (
        "Blind is the best success rate of the built-in policies that observe nothing. "
        "Another such policy may do better."
    )
    return [meaning, *notes] if blind_rates(plan) else notes


def _published(plan: Plan, name: str) -> dict[str, float]:
    family = plan.families[name]
    rates = family.metadata.baselines.blind if family.metadata else {}
    tasks = {env_id: env_id.partition("/")[2] for env_id in family.env_ids}
    return {env_id: rates[task].rate for env_id, task in tasks.items() if task in rates}


def _difference(plan: Plan, name: str) -> str | None:
    """Say how the run differs from the setting in which the rates were measured."""
    family = plan.families[name]
    facts = family.metadata
    if facts and plan.horizon(name) != facts.max_timesteps:
        return f"it was measured with {facts.max_timesteps} steps and not {plan.horizon(name)}"
    if changed := family.options.keys() - family.default_options - _OBSERVATION_OPTIONS:
        return one_line(f"it was measured with the default for {', '.join(sorted(changed))}")
    return None
