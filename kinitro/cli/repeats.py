"""Refuses an option that takes one value and is given two. Typer would keep only the last."""

from copy import copy
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption


class StrictGroup(TyperGroup):
    """The root of the commands. It checks every command below it."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        resolved = super().resolve_command(ctx, args)
        _, command, rest = resolved
        if command is not None:
            _refuse_repeats(command, ctx, rest)
        return resolved


def _refuse_repeats(command: Any, parent: Any, arguments: list[str]) -> None:
    # Typer's own parser reads the words, with a copy of each option that keeps every value.
    twin = copy(command)
    twin.params = list(map(copy, command.params))
    single = [each for each in twin.params if isinstance(each, TyperOption) and not each.multiple]
    for option in single:
        option.multiple = True
    # Any other mistake is left for the real parse to report.
    settings = command.context_settings | {"resilient_parsing": True}
    context = twin.context_class(twin, parent=parent, **settings)
    values, rest, _ = twin.make_parser(context).parse_args(list(arguments))
    for option in single:
        if len(set(values.get(option.name, ()))) > 1:
            # The values are not shown, since one may be a token.
            flags = " / ".join([*option.opts, *option.secondary_opts])
            raise typer.BadParameter("it is given twice, with different values", param_hint=flags)
    if isinstance(command, TyperGroup) and rest and (sub := command.get_command(context, rest[0])):
        _refuse_repeats(sub, context, rest[1:])
