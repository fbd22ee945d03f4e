"""`kinitro demos`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinitro.cli import options as shared

if TYPE_CHECKING:
    from kinitro.host.runtimes import RuntimeOptions


@shared.with_runtime
def demos(
    envs: Annotated[list[str], typer.Argument(metavar="ENV...", help="Ids, families or globs.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    runtime: "RuntimeOptions",
    episodes: Annotated[int, typer.Option(min=1, help="Successful ones, for each id.")] = 50,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Chooses the scenes.", show_default="drawn")
    ] = None,
    workers: shared.Workers = None,
    max_steps: Annotated[
        int | None, typer.Option(min=1, help="Keep only episodes that succeed this soon.")
    ] = None,
    option: shared.EnvOptions = None,
    json: shared.Json = False,
) -> None:
    """Record experts' successful episodes as a LeRobot dataset."""
    from rich.table import Column, Table

    from kinitro.cli.terminal import notices, output, progress_bar, run_until_signal
    from kinitro.errors import KinitroError
    from kinitro.host.demos.recording import Demos, record_demos_async

    bar = progress_bar()
    counter = bar.add_task("episodes", total=None)
    work = record_demos_async(
        envs,
        out,
        episodes=episodes,
        seed=seed,
        workers=workers,
        runtime=runtime,
        max_steps=max_steps,
        options=shared.env_options(option),
        on_progress=lambda done, total: bar.update(counter, completed=done, total=total),
    )
    try:
        with bar:
            recorded = run_until_signal(work)
    except KinitroError:
        [count] = bar.tasks
        if count.completed:
            kept = Demos.model_validate_json((out / "meta/kinitro.json").read_bytes()).summary
            total = sum(tally.episodes for tally in kept)
            notices.print(f"{out} is incomplete: {total} of {count.total} episodes")
        raise
    if json:
        typer.echo(recorded.model_dump_json())
        return
    figures = (Column(name, justify="right") for name in ("episodes", "frames", "failed attempts"))
    table = Table("environment", *figures, box=None, pad_edge=False)
    for tally in recorded.summary:
        table.add_row(tally.env_id, str(tally.episodes), str(tally.frames), str(tally.failed))
    output.print(table)
    notices.print(f"Dataset: {out}")
