"""`kinitro env test`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinitro.cli import options as shared

if TYPE_CHECKING:
    from kinitro.host.runtimes import RuntimeOptions
    from kinitro.runs.store import Run


@shared.with_runtime
def test(
    runtime: "RuntimeOptions",
    env: Annotated[str, typer.Argument(metavar="ID", help="See `kinitro env list`.")],
    episodes: Annotated[int, typer.Option(min=1, metavar="N", help="How many to play.")] = 5,
    max_steps: Annotated[int, typer.Option(min=1, metavar="N", help="For each episode.")] = 500,
    seed: Annotated[
        int, typer.Option("--seed", "-s", min=0, metavar="S", help="Picks the scenes.")
    ] = 0,
    record_dir: Annotated[
        Path | None, typer.Option("--record-dir", "-r", metavar="DIR", help="Keep the run here.")
    ] = None,
    save_images: Annotated[
        bool, typer.Option("--save-images", help="Add a video of each episode to --record-dir.")
    ] = False,
    option: shared.EnvOptions = None,
) -> None:
    """Play random actions in an environment, to see that it works."""
    from tempfile import TemporaryDirectory

    from kinitro.cli import summary_view
    from kinitro.cli.terminal import notices, run_until_signal
    from kinitro.errors import KinitroError, UsageError
    from kinitro.host.scoring.evaluation import evaluate_async
    from kinitro.host.showing.replay import replay_async

    if save_images and record_dir is None:
        raise UsageError("--save-images needs --record-dir, to say where they go")

    async def work(out: Path) -> "Run":
        run = await evaluate_async(
            env,
            "random",
            episodes=episodes,
            seed=seed,
            runtime=runtime,
            max_steps=max_steps,
            options=shared.env_options(option),
            out=out,
        )
        if save_images:
            for episode in run.episodes():
                video = await replay_async(run, str(episode.slot), runtime=runtime)
                notices.print(f"Wrote {video.path}")
        return run

    with TemporaryDirectory(prefix="kinitro-") as scratch:
        run = run_until_signal(work(record_dir or Path(scratch, "run")))
        summary_view.print_table(run)
        summary_view.print_errors(run)
        if not run.complete:
            raise KinitroError(f"{env} did not finish; `kinitro env check` looks for the cause")
