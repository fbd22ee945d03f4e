"""`kinitro verify` and `kinitro export`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinitro.cli import options as shared

if TYPE_CHECKING:
    from kinitro.host.runtimes import RuntimeOptions

_FINDINGS_SHOWN = 50


@shared.with_runtime
def verify(
    runtime: "RuntimeOptions",
    folder: shared.RunFolder,
    plan_hash: Annotated[
        str | None, typer.Option(metavar="HASH", help="The one published when the run began.")
    ] = None,
    results_hash: Annotated[
        str | None, typer.Option(metavar="HASH", help="The one published when it ended.")
    ] = None,
    workers: shared.Workers = None,
    family: shared.FamilyFolders = None,
    json: shared.Json = False,
) -> None:
    """Replay a run's actions, and confirm each trajectory and score."""
    from kinitro.cli.terminal import progress_bar, run_until_signal
    from kinitro.errors import one_line
    from kinitro.host.scoring.verify import verify_async
    from kinitro.runs.store import Run
    from kinitro.runs.verification import published_hash

    run = Run(folder)
    with progress_bar() as bar:
        counter = bar.add_task("replaying", total=run.plan.size)
        report = run_until_signal(
            verify_async(
                run,
                plan_hash=plan_hash,
                results_hash=results_hash,
                workers=workers,
                runtime=runtime,
                families=family or (),
                on_episode=lambda: bar.advance(counter),
            )
        )
    if json:
        typer.echo(report.model_dump_json())
    else:
        for finding in report.findings[:_FINDINGS_SHOWN]:
            subject = f"{finding.episode} ({finding.entrant}): " if finding.episode else ""
            typer.echo(one_line(f"{finding.verdict}: {subject}{finding.detail}"))
        counts = Counter(finding.verdict for finding in report.findings)
        tally = "".join(f"; {count} {verdict}" for verdict, count in counts.items())
        marked = " The run is PRIVILEGED." if run.plan.privileged else ""
        typer.echo(f"{report.verified} of {report.planned} episodes verified{tally}.{marked}")
        if report.withheld_entrants:
            held = len(run.plan.entrants)
            typer.echo(f"This export holds {held} of {run.round_size} entrants.")
        for difference in report.differences[:_FINDINGS_SHOWN]:
            typer.echo(one_line(f"Replayed on another build: {difference}"))
        typer.echo(f"Seed commitment (SHA-256): {one_line(run.commitment)}")
        for name, found, published in (
            ("Plan", report.plan_sha256, plan_hash),
            ("Results", report.results_sha256, results_hash),
        ):
            matches = published is not None and published_hash(name, published) == found
            typer.echo(f"{name} hash (SHA-256): {found}{' (as published)' if matches else ''}")
    if not report.passed:
        raise typer.Exit(1)


def export(
    folder: shared.RunFolder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    entrant: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this one's episodes.  [default: all]")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
    json: shared.Json = False,
) -> None:
    """Write a run's whole evidence to one file, and print its path.

    The file holds the secret seed. verify, replay, report and compare take it as they take a run.
    """
    import orjson

    from kinitro.runs import exporting

    run = exporting.export(folder, out, entrant=entrant, overwrite=overwrite)
    hashes = {"plan_sha256": run.plan_sha256, "results_sha256": run.results_sha256()}
    counts = {"scored": run.scored, "planned": run.plan.size}
    typer.echo(
        f"Exported {counts['scored']:,} of {counts['planned']:,} episodes. "
        "The file holds the secret seed: share it only once every entrant has played.\n"
        f"Plan hash (SHA-256): {hashes['plan_sha256']}\n"
        f"Results hash (SHA-256): {hashes['results_sha256']}",
        err=True,
    )
    typer.echo(orjson.dumps({"file": str(run.database), **counts, **hashes}) if json else out)
