"""`kinitro eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinitro.cli import options as shared
from kinitro.cli import policy_options

if TYPE_CHECKING:
    from kinitro.host.runtimes import RuntimeOptions
    from kinitro.runs.store import Run


@shared.with_runtime
def evaluate(
    runtime: "RuntimeOptions",
    policy: Annotated[
        list[str],
        typer.Option(
            metavar="[NAME=]POLICY",
            help="expert, random, idle, blind, sweep, a URL or a policy.py. May be repeated.",
        ),
    ],
    envs: Annotated[
        list[str] | None,
        typer.Argument(metavar="ENV...", help="Ids, families or globs; see `kinitro env list`."),
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="For each id.  [default: 10]")
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, metavar="S", help="Picks the scenes.  [default: drawn in secret]"),
    ] = None,
    seed_from: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Reuse that run's seed.")
    ] = None,
    plan_from: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="Reuse that run's ids, seed, options and limits."),
    ] = None,
    workers: shared.Workers = None,
    max_steps: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Shorten the horizon.")
    ] = None,
    action_timeout: policy_options.ActionTimeout = None,
    warmup_timeout: policy_options.WarmupTimeout = None,
    no_images: policy_options.NoImages = False,
    option: shared.EnvOptions = None,
    policy_header: policy_options.Headers = None,
    policy_token: policy_options.Token = None,
    policy_mapping: policy_options.Mappings = None,
    allow_dead: Annotated[
        bool,
        typer.Option(
            "--allow-dead", help="Give zeros to a policy that is down past --max-downtime."
        ),
    ] = False,
    max_downtime: Annotated[
        float | None,
        typer.Option(metavar="S", help="Seconds to wait, in all, for each policy.  [default: 300]"),
    ] = None,
    retry_faults: Annotated[
        bool,
        typer.Option("--retry-faults", help="Play policy faults once more. This marks the run."),
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run's folder. Repeat it to resume.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Score policies on environments."""
    from kinitro.cli import summary_view
    from kinitro.cli.terminal import notices, progress_bar, run_until_signal
    from kinitro.errors import KinitroError, UsageError
    from kinitro.host.policies.downtime import DEFAULT_MAX_DOWNTIME
    from kinitro.host.scoring.evaluation import evaluate_async

    started: list[Run] = []
    bar = progress_bar()
    counter = bar.add_task("episodes", start=False)

    def on_start(run: "Run") -> None:
        started.append(run)
        notices.print(f"Run: {run.folder}")
        notices.print(f"Seed commitment (SHA-256): {run.commitment}")
        notices.print(f"Plan hash (SHA-256): {run.plan_sha256}")
        faults = sum(1 for _ in run.episodes("fault = 'policy'")) if retry_faults else 0
        bar.reset(counter, total=run.plan.size, completed=run.scored - faults)
        bar.start()

    work = evaluate_async(
        envs or [],
        policy_options.entrants(policy, policy_header, policy_token, policy_mapping),
        episodes=episodes,
        seed=seed,
        seed_from=seed_from,
        plan_from=plan_from,
        workers=workers,
        runtime=runtime,
        max_steps=max_steps,
        action_timeout=action_timeout,
        warmup_timeout=warmup_timeout,
        images=not no_images,
        options=shared.env_options(option),
        out=out,
        allow_dead=allow_dead,
        max_downtime=DEFAULT_MAX_DOWNTIME if max_downtime is None else max_downtime,
        retry_faults=retry_faults,
        on_start=on_start,
        on_episode=lambda slot, result: bar.advance(counter),
    )
    reason = None
    try:
        run_until_signal(work)
    except KinitroError as error:
        if not started or started[0].complete:
            raise
        if isinstance(error, UsageError):
            raise UsageError(
                f"{error}\nOnce that is put right, --out {started[0].folder} resumes this run. "
                "To leave an id out, name the others, with another --out"
            ) from None
        reason = str(error)
    finally:
        if started:
            bar.stop()
    [run] = started
    (summary_view.print_json if json else summary_view.print_table)(run)
    summary_view.print_errors(run)
    if not run.complete:
        raise KinitroError(
            f"the run is incomplete: {run.scored} of {run.plan.size} episodes are scored. "
            f"To resume, repeat the command with --out {run.folder}. Cause: {reason or _cause(run)}"
        )
    notices.print(f"Results hash (SHA-256): {run.results_sha256()}")


def _cause(run: "Run") -> str:
    if next(run.episodes("fault IN ('environment', 'platform')"), None):
        return "faults that were not the policy's kept recurring; see faults.log there"
    return "a policy could not start its episodes; see above, or faults.log there"
