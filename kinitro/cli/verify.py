"""`kinitro verify`."""

from collections import Counter
from typing import TYPE_CHECKING

import typer

from kinitro.cli import options as shared

if TYPE_CHECKING:
    from kinitro.host.runtimes import RuntimeOptions

_FINDINGS_SHOWN = 50


@shared.with_runtime
def verify(
    runtime: "RuntimeOptions",
    folder: shared.RunFolder,
    workers: shared.Workers = None,
    family: shared.FamilyFolders = None,
    json: shared.Json = False,
) -> None:
    """Replay a run's actions, and confirm each trajectory and score."""
    from kinitro.cli.terminal import progress_bar, run_until_signal
    from kinitro.errors import one_line
    from kinitro.host.scoring.verify import verify_async
    from kinitro.runs.store import Run

    run = Run(folder)
    with progress_bar() as bar:
        counter = bar.add_task("replaying", total=run.plan.size)
        report = run_until_signal(
            verify_async(
                run,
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
        typer.echo(f"Seed commitment (SHA-256): {one_line(run.commitment)}")
    if not report.passed:
        raise typer.Exit(1)
