"""What the commands that build an image share."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from kinitro.cli import options as shared

if TYPE_CHECKING:
    from docker import DockerClient

    from kinitro.host.building.builder import BuildOptions

Tag = Annotated[
    str | None, typer.Option(metavar="NAME", help="A further name, such as org/image:v1.")
]
Push = Annotated[bool, typer.Option("--push/--no-push", help="Push the image.")]
Registry = Annotated[str | None, typer.Option(metavar="HOST", help="Put before the image's name.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Redo every step.")]
Quiet = Annotated[bool, typer.Option("--quiet/--no-quiet", help="Show the log only if it fails.")]


def build_and_publish(
    build: Callable[["DockerClient", "BuildOptions"], str],
    tag: str | None,
    push: bool,
    registry: str | None,
    no_cache: bool,
    build_args: list[str] | None,
    quiet: bool,
) -> None:
    """`build` gives the tag that it built. The image's final name is printed last."""
    from kinitro.cli.terminal import notices, run_until_signal
    from kinitro.errors import UsageError
    from kinitro.host.building import builder, engine
    from kinitro.host.concurrency import in_background

    if push and not (tag or registry):
        raise UsageError("--push needs --registry or --tag, to say where the image goes")
    options = builder.BuildOptions(
        shared.pairs("--build-arg", build_args),
        no_cache,
        on_log=partial(notices.print, end="") if notices.is_terminal and not quiet else None,
    )

    def work() -> str:
        client = engine.connect()
        return builder.publish(client, build(client, options), tag, registry, push)

    typer.echo(run_until_signal(in_background(work)))
