"""Measures a family's blind rates, and writes them into its metadata.json.

    python scripts/blind_rates.py FAMILY_OR_ID... [--episodes N] [--pilot N] [--out FOLDER]

A pilot run picks each task's best policy, and a second run, on other scenes, gives the rate.
The pilot's own count would be too high, since the best of three is also the luckiest.
"""

import argparse
import asyncio
import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import kinitro
from kinitro.host.families.catalog import Catalog, Family, match_ids
from kinitro.host.workers.overview import describe
from kinitro.metadata import BlindRate

POLICIES = ("blind", "sweep", "random")
"""In a tie, the first is taken."""
PILOT_SEED, SEED = 1, 2


def measure(
    family: Family, tasks: Sequence[str], policy: str, episodes: int, seed: int, out: Path
) -> dict[str, BlindRate]:
    """Score one built-in policy on each task. A run that is already under `out` is resumed."""
    folder = out / f"{family.name}-{policy}-seed-{seed}"
    env_ids = [f"{family.name}/{task}" for task in tasks]
    run = kinitro.evaluate(
        env_ids, policy, episodes=episodes, seed=seed, workers=1, images=False, out=folder
    )
    rates = {}
    for row in run.summary():
        if any(row.faults.values()):
            raise kinitro.KinitroError(f"{row.name} had faults under {policy}: see {folder}")
        if row.level == "id":
            rate = BlindRate(policy=policy, successes=row.successes, episodes=row.scored)
            rates[row.name.partition("/")[2]] = rate
            print(f"{row.name}, seed {seed}: {policy} {row.successes}/{row.scored}", flush=True)
    return rates


def blind_rates(
    family: Family, globs: Sequence[str], pilot: int, episodes: int, out: Path
) -> dict[str, BlindRate]:
    """Pick each task's best policy, and measure that one again on other scenes."""
    spec = asyncio.run(describe(globs[0], {})).spec
    if spec is None:
        raise kinitro.KinitroError(f"{family.name} is hand-written, and has no built-in policies")
    tasks = [env_id.partition("/")[2] for env_id in match_ids(globs, family.env_ids)]
    policies = [policy for policy in POLICIES if policy in spec.built_in_policies]
    trials = [measure(family, tasks, policy, pilot, PILOT_SEED, out) for policy in policies]
    rates = {
        task: max((trial[task] for trial in trials), key=lambda rate: rate.successes)
        for task in tasks
    }
    for policy in policies:
        if won := [task for task in tasks if rates[task].policy == policy]:
            rates |= measure(family, won, policy, episodes, SEED, out)
    return rates


def publish(path: Path, rates: dict[str, BlindRate]) -> None:
    """Set these tasks' entries under `baselines.blind`, and keep everything else."""
    metadata = json.loads(path.read_text("utf-8-sig"))
    blind = metadata.setdefault("baselines", {}).setdefault("blind", {})
    blind |= {task: rate.model_dump() for task, rate in rates.items()}
    text = json.dumps(metadata, indent=2, ensure_ascii=False)
    # Each innermost object gets one line. JSON has no line break inside a string.
    text = re.sub(
        r"\{\n\s*((?:.*[^\[{\n]\n)+?)\s*\}",
        lambda match: "{" + " ".join(line.strip() for line in match[1][:-1].split("\n")) + "}",
        text,
    )
    path.write_text(f"{text}\n", "utf-8")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Measure and publish blind rates.")
    parser.add_argument("envs", nargs="+", help="Families, ids or globs, as for `kinitro eval`.")
    parser.add_argument("--pilot", type=int, default=30, help="Episodes to pick the policy.")
    parser.add_argument("--episodes", type=int, default=100, help="Episodes for the rate.")
    parser.add_argument("--out", type=Path, help="The runs' folder. Give it again to resume.")
    given = parser.parse_args(arguments)
    out = given.out or Path(tempfile.mkdtemp(prefix="blind-rates-"))
    for family, globs in Catalog().select(given.envs).items():
        if family.folder is None:
            raise kinitro.KinitroError(f"{family.name} is an image, and has no metadata.json")
        rates = blind_rates(family, globs, given.pilot, given.episodes, out)
        publish(family.folder / "metadata.json", rates)
    print(f"The runs are in {out}")


if __name__ == "__main__":
    try:
        main()
    except kinitro.KinitroError as error:
        raise SystemExit(f"error: {error}") from error
