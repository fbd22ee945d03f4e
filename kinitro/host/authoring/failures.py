"""Finds a run's failed attempt, for `kinitro env debug` to play again."""

from collections.abc import Sequence

from kinitro.attachments import digests_in, with_content
from kinitro.errors import KinitroError, UsageError, nearest
from kinitro.host.families.catalog import Catalog, Family
from kinitro.host.families.staging import stage
from kinitro.rl_interface import Action
from kinitro.runs.plan import policy_seed
from kinitro.runs.store import Run, explained
from kinitro.worker.debugging import Failure
from kinitro.worker.policies.local import BUILT_IN


def last_failure(run: Run, episode: str | None, folders: Sequence[str]) -> tuple[Family, Failure]:
    """Of the whole run, or of the episode that faults.log names as `ID#INDEX`."""
    plan = run.plan
    attempts = run.query("SELECT id, position FROM failed_attempts WHERE fault = 'environment'")
    slots = {attempt: plan.slot(position) for attempt, position in attempts}
    if not slots:
        raise UsageError(f"the run in {run.path} had no environment fault")
    if not (
        matching := [attempt for attempt, slot in slots.items() if episode in (None, str(slot))]
    ):
        hint = nearest(episode or "", set(map(str, slots.values())))
        raise UsageError(f"{episode} had no environment fault. {hint}")
    slot = slots[max(matching)]
    recorded = plan.families[slot.family]
    if not recorded.verifiable:
        raise KinitroError(f"{slot.family} has a hand-written Actor, so no actions were stored")
    details = run.failed_attempt(max(matching)).extra
    with explained(run.path):
        actions = [Action.model_validate(action) for action in details.actions or ()]
    family = Catalog(folders=folders).family(slot.family)
    policy = plan.entrants[slot.entrant]
    return family, Failure(
        family=stage(family).facts,
        env_id=slot.env_id,
        seed=details.seed,
        options=with_content(recorded.options, run.files(digests_in(recorded.options))),
        max_timesteps=plan.max_steps,
        actions=actions,
        built_in=policy if policy in BUILT_IN else None,
        policy_seed=policy_seed(slot.env_id, slot.episode),
        images=plan.images,
    )
