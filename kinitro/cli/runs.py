"""Commands that read a stored run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinitro.cli import options as shared

if TYPE_CHECKING:
    from kinitro.host.runtimes import RuntimeOptions

app = typer.Typer(rich_markup_mode=None)
Runs = Annotated[
    list[Path], typer.Argument(metavar="RUN...", help="Runs' folders or exported files.")
]
Entrants = Annotated[
    list[str] | None,
    typer.Option("--entrant", metavar="NAME", help="Only these, in this order.  [default: all]"),
]
Vary = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Let the runs differ in ids, seed, episodes, version, max-steps, deadlines, images, "
        "options or a named option.",
    ),
]
Size = Annotated[
    str | None,
    typer.Option(metavar="WxH", help="Of each camera's picture.  [default: as the policy saw it]"),
]
Cameras = Annotated[
    list[str] | None,
    typer.Option("--camera", metavar="NAME", help="May be repeated.  [default: the policy's]"),
]


@app.command()
@shared.with_runtime
def compare(
    runtime: "RuntimeOptions",
    runs: Runs,
    entrant: Entrants = None,
    vary: Vary = None,
    all_pairs: Annotated[
        bool, typer.Option("--all-pairs", help="Set every entrant against every other.")
    ] = False,
    family: shared.FamilyFolders = None,
    json: shared.Json = False,
) -> None:
    """Set each entrant against the first, on identical episodes.

    A simulator starts only to replay a run of 0.2.1 or earlier that stands beside a newer one.
    """
    from kinitro.cli.comparison_view import print_comparison, print_json
    from kinitro.cli.terminal import run_until_signal
    from kinitro.host.scoring.older_runs import identified_async
    from kinitro.runs.comparison import pair_up

    opened = run_until_signal(identified_async(runs, runtime, family or ()))
    paired = pair_up(opened, entrant or (), vary or (), all_pairs)
    (print_json if json else print_comparison)(*paired)


@app.command()
@shared.with_runtime
def replay(
    runtime: "RuntimeOptions",
    folder: shared.RunFolder,
    episode: Annotated[
        str | None,
        typer.Argument(
            metavar="EPISODE", help="Such as FAMILY/TASK#3.  [default: the first failure]"
        ),
    ] = None,
    entrant: Annotated[str | None, typer.Option(metavar="NAME", help="Whose episode.")] = None,
    size: Size = None,
    camera: Cameras = None,
    option: shared.EnvOptions = None,
    overlay: Annotated[
        bool, typer.Option("--overlay", help="Draw each predicted chunk, and the prompt.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="An .mp4 file or a folder.  [default: RUN/videos]"),
    ] = None,
    family: shared.FamilyFolders = None,
) -> None:
    """Write an MP4 of an episode, and print its path.

    It is rendered again from the stored actions, and held to their trajectory hash.
    """
    from kinitro.cli.terminal import notices, run_until_signal
    from kinitro.errors import one_line
    from kinitro.host.showing.replay import replay_async
    from kinitro.runs.store import Run
    from kinitro.runs.wording import outcome

    run = Run(folder)
    video = run_until_signal(
        replay_async(
            run,
            episode,
            entrant=entrant,
            size=size,
            cameras=camera or (),
            options=shared.env_options(option),
            overlay=overlay,
            out=out,
            runtime=runtime,
            families=family or (),
        )
    )
    slot = video.episode.slot
    notices.print(one_line(f"{slot} ({slot.entrant}): {outcome(video.episode.result)}."))
    if run.plan.privileged:
        notices.print("PRIVILEGED: the policy was also sent the simulator's full state.")
    if video.caveat:
        notices.print(video.caveat, style="yellow")
    for reason in video.undrawn:
        notices.print(reason, style="yellow")
    typer.echo(video.path)


@app.command()
@shared.with_runtime
def report(
    runtime: "RuntimeOptions",
    runs: Runs,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="A folder or an .html file.  [default: RUN/report, or ./report]"
        ),
    ] = None,
    csv: Annotated[
        bool, typer.Option("--csv", help="Write episodes.csv and summary.csv beside the page.")
    ] = False,
    seeds: Annotated[
        bool, typer.Option("--seeds", help="Disclose the seeds, and all that shows a scene.")
    ] = False,
    videos: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=1000,
            metavar="N",
            help="For each entrant. They show their scenes.  [default: 6 with --seeds, else 0]",
        ),
    ] = None,
    no_videos: Annotated[bool, typer.Option("--no-videos", help="Start no simulator.")] = False,
    size: Size = None,
    camera: Cameras = None,
    entrant: Entrants = None,
    vary: Vary = None,
    family: shared.FamilyFolders = None,
) -> None:
    """Write a static HTML report, and print its path."""
    from kinitro.cli.terminal import progress_bar, run_until_signal
    from kinitro.host.showing.report import report_async

    if any(run.suffix == ".csv" and not run.is_dir() for run in runs):
        raise typer.BadParameter("it takes no file name; --out says where", param_hint="--csv")
    with progress_bar() as bar:
        counter = bar.add_task("videos", total=None)
        page = run_until_signal(
            report_async(
                runs,
                out=out,
                csv=csv,
                seeds=seeds,
                videos=0 if no_videos else videos,
                size=size,
                cameras=camera or (),
                entrants=entrant or (),
                vary=vary or (),
                runtime=runtime,
                families=family or (),
                on_video=lambda done, total: bar.update(counter, completed=done, total=total),
            )
        )
    typer.echo(page)
