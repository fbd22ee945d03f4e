"""`kinitro env list` and `info`."""

import json as json_text
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kinitro.cli import options as shared

if TYPE_CHECKING:
    from kinitro.host.runtimes import RuntimeOptions
    from kinitro.host.workers.overview import Info, Listing
    from kinitro.results import Description
    from kinitro.spec import Channel


@shared.with_runtime
def list_families(
    runtime: "RuntimeOptions",
    env: Annotated[
        str | None, typer.Argument(metavar="[FAMILY]", help="Only this one. Its ids may be a glob.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """List the families and their ids."""
    from kinitro.cli.terminal import notices, run_until_signal
    from kinitro.host.workers import overview

    if env is None:
        listing = overview.list_catalog()
    else:
        listing = run_until_signal(overview.list_family(env, runtime))
    for problem in listing.problems:
        notices.print(f"warning: {problem}", style="yellow")
    if json:
        typer.echo(listing.model_dump_json())
    else:
        _show_listing(listing)


@shared.with_runtime
def info(
    runtime: "RuntimeOptions",
    env: Annotated[str, typer.Argument(metavar="ID", help="An id, or a family for its first.")],
    option: shared.EnvOptions = None,
    json: shared.Json = False,
) -> None:
    """Show an id's channels, units, cameras and options."""
    from kinitro.cli.terminal import run_until_signal
    from kinitro.host.workers.overview import describe

    found = run_until_signal(describe(env, shared.env_options(option), runtime))
    if json:
        typer.echo(found.model_dump_json())
    else:
        _show_info(found)


def _show_listing(listing: "Listing") -> None:
    from rich.columns import Columns
    from rich.padding import Padding
    from rich.text import Text

    from kinitro.cli.terminal import output
    from kinitro.errors import one_line

    for family in listing.families:
        about = family.description or (f"The image {family.image}" if family.image else "")
        output.print(Text.assemble((family.family, "bold"), "  ", one_line(about)))
        if not family.env_ids:
            where = "" if family.folder else " --runtime docker"
            typer.echo(f"  (for its ids: kinitro env list {family.family}{where})")
        elif output.is_terminal:
            ids = [Text(one_line(env_id)) for env_id in family.env_ids]
            output.print(Padding(Columns(ids, padding=(0, 2), column_first=True), (0, 2)))
        else:
            typer.echo("\n".join(f"  {one_line(env_id)}" for env_id in family.env_ids))


def _show_info(found: "Info") -> None:
    from kinitro.errors import one_line

    facts = found.metadata
    typer.echo(found.env_id + (one_line(f": {facts.name}. {facts.description}") if facts else ""))
    if found.spec is None or facts is None:
        typer.echo(
            "Its Actor has an evaluate() of its own: it has no spec, and runs are unverifiable."
        )
        return
    typer.echo(
        f"Version {facts.version}; {found.spec.control_hz:g} Hz; at most {facts.max_timesteps} "
        f"steps; {facts.deadlines.action:g} s an action; {facts.replay} replay; "
        f"{'an' if found.spec.has_expert else 'no'} expert."
    )
    if blind := facts.baselines.blind.get(found.env_id.partition("/")[2]):
        typer.echo(
            f"Blind rate: {blind.rate:.0%} ({blind.successes}/{blind.episodes} by --policy "
            f"{one_line(blind.policy)}, with the default options and horizon)."
        )
    else:
        typer.echo("Blind rate: not measured.")
    _show_spec(found.spec)


def _show_spec(spec: "Description") -> None:
    seen, taken = spec.observation, spec.action
    columns = ("shape", "range", "unit", "frame", "")
    _table(
        ("observation", *columns),
        *(_channel(f"proprio.{name}", each) for name, each in seen.proprio.items()),
        *(
            (f"{kind}.{name}", " x ".join(map(str, shape)), span, unit, "", each.description)
            for name, each in seen.cameras.items()
            for kind, shape, span, unit in [
                ("rgb", each.shape, "0 to 255", ""),
                *[("depth", each.shape[:2], "", "m")] * each.depth,
            ]
        ),
        *((f"extra.{name}", "", "", "", "", about) for name, about in seen.extra.items()),
    )
    _table(
        ("action", *columns),
        *(_channel(f"continuous.{name}", each) for name, each in taken.continuous.items()),
        *(
            (f"discrete.{name}", "", _labels(each.labels), "", "", _about(each))
            for name, each in taken.discrete.items()
        ),
        *(
            (f"extra.{name}", "text", f"{each.max_length} characters", "", "", _about(each))
            for name, each in taken.extra.items()
        ),
    )
    _table(
        ("option (-o)", "value", ""),
        *(
            (name, json_text.dumps(spec.options.get(name), ensure_ascii=False), _help(schema))
            for name, schema in spec.options_schema.get("properties", {}).items()
        ),
    )


def _channel(name: str, channel: "Channel") -> tuple[str, ...]:
    spans = [f"{low:g} to {high:g}" for low, high in zip(*channel.bounds, strict=True)]
    span = ", ".join(spans if len(set(spans)) > 1 else set(spans) - {"-inf to inf"})
    return name, str(channel.shape[0]), span, channel.unit, channel.frame, _about(channel)


def _about(channel: Any) -> str:
    return f"{'' if channel.required else 'Optional. '}{channel.description}"


def _labels(labels: Iterable[str]) -> str:
    return ", ".join(f"{index} {label}" for index, label in enumerate(labels))


def _help(schema: dict[str, Any]) -> str:
    choices = f"One of {', '.join(map(str, schema['enum']))}. " if "enum" in schema else ""
    return f"{choices}{schema.get('description', '')}"


def _table(header: Sequence[str], *rows: Sequence[str]) -> None:
    from rich.table import Column, Table

    from kinitro.cli.terminal import output
    from kinitro.errors import one_line

    columns = [Column(title, overflow="fold") for title in header]
    columns[0].no_wrap = True
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(one_line, row))
    output.print()
    output.print(table)
