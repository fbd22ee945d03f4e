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
    envs: Annotated[
        list[str],
        typer.Argument(metavar="ENV...", help="Ids, families or globs; see `kinitro env list`."),
    ],
    policy: Annotated[
        list[str],
        typer.Option(
            metavar="[NAME=]POLICY",
            help="expert, random, idle, a URL or a policy.py. May be repeated.",
        ),
    ],
    episodes: Annotated[int, typer.Option(min=1, metavar="N", help="For each id.")] = 10,
    seed: Annotated[
        int | None,
        typer.Option(min=0, metavar="S", help="Picks the scenes.  [default: drawn in secret]"),
    ] = None,
    seed_from: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Reuse that run's seed.")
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
        bool, typer.Option("--allow-dead", help="Score a policy that does not answer.")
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
    from kinitro.host.scoring.evaluation import evaluate_async

    started: list[Run] = []
    bar = progress_bar()
    counter = bar.add_task("episodes", start=False)

    def on_start(run: "Run") -> None:
        started.append(run)
        notices.print(f"Run: {run.folder}")
        notices.print(f"Seed commitment (SHA-256): {run.commitment}")
        bar.reset(counter, total=run.plan.size, completed=run.scored)
        bar.start()

    work = evaluate_async(
        envs,
        policy_options.entrants(policy, policy_header, policy_token, policy_mapping),
        episodes=episodes,
        seed=seed,
        seed_from=seed_from,
        workers=workers,
        runtime=runtime,
        max_steps=max_steps,
        action_timeout=action_timeout,
        warmup_timeout=warmup_timeout,
        images=not no_images,
        options=shared.env_options(option),
        out=out,
        allow_dead=allow_dead,
        on_start=on_start,
        on_episode=lambda slot, result: bar.advance(counter),
    )
    reason = "faults that were not the policy's kept recurring; see faults.log there"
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
            f"To resume, repeat the command with --out {run.folder}. Cause: {reason}"
        )
