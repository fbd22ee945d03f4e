"""Libraries that only some users install."""

import importlib
import sys
from types import ModuleType

from kinitro.errors import KinitroError


def import_extra(name: str) -> ModuleType:
    """The module that the extra of the same name brings."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise KinitroError(
            f"this needs the {name} extra: run `{sys.executable} -m pip install 'kinitro[{name}]'`"
        ) from None
