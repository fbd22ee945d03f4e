"""`kinitro env`: commands about environment families."""

from typing import TYPE_CHECKING, Annotated

import typer

from kinitro.cli import building, env_author, env_show, env_test
from kinitro.cli import options as shared
from kinitro.cli.env_author import FamilyName

if TYPE_CHECKING:
    from kinitro.host.runtimes import RuntimeOptions

app = typer.Typer(
    help="List, write, check, build and serve environments.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.command("list")(env_show.list_families)
app.command("info")(env_show.info)
app.command("new")(env_author.new)
app.command("lock")(env_author.lock)
app.command("check")(env_author.check)
app.command("test")(env_test.test)
app.command("golden")(env_author.golden)
app.command("debug")(env_author.debug)
app.command("python", context_settings={"allow_interspersed_args": False})(env_author.python)


@app.command()
def build(
    family: FamilyName,
    tag: building.Tag = None,
    push: building.Push = False,
    registry: building.Registry = None,
    no_cache: building.NoCache = False,
    build_arg: shared.BuildArgs = None,
    quiet: building.Quiet = False,
) -> None:
    """Build a family's image, and print its name last."""
    from kinitro.host.building.images import build_family
    from kinitro.host.families.catalog import Catalog
    from kinitro.host.families.staging import stage

    context = stage(Catalog().family(family))
    building.build_and_publish(
        lambda client, options: build_family(client, context, options),
        tag,
        push,
        registry,
        no_cache,
        build_arg,
        quiet,
    )


@app.command()
@shared.with_runtime
def serve(
    runtime: "RuntimeOptions",
    family: FamilyName,
    slots: Annotated[int, typer.Option(min=1, help="Episodes that it plays at once.")] = 8,
) -> None:
    """Run one worker on loopback, and print its URL for --runtime url."""
    from contextlib import aclosing, suppress

    from kinitro.cli.terminal import Interrupted, run_until_signal
    from kinitro.errors import KinitroError
    from kinitro.host.client import WorkerClient
    from kinitro.host.families.catalog import Catalog
    from kinitro.host.logs import with_tail
    from kinitro.host.runtimes import open_runtime
    from kinitro.host.workers.worker import Worker

    chosen = Catalog().family(family)

    async def work() -> None:
        async with open_runtime(runtime) as place:
            await place.prepare(chosen)
            async with (
                place.launch(chosen, 0, slots) as launch,
                aclosing(WorkerClient(launch.url)) as client,
            ):
                worker = await Worker.when_ready(chosen.name, launch, client, place.start_seconds)
                typer.echo(launch.url)
                await worker.watch()
                raise KinitroError(with_tail(worker.lost.result(), await launch.log()))

    with suppress(Interrupted):  # The way that it is meant to end.
        run_until_signal(work())
