"""Normalisation statistics, tied to the format that they were measured in."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from kinitro.errors import one_line
from kinitro.miner.formats.config import FormatConfig, FormatError, Number, Section
from kinitro.miner.formats.rotations import Floats

_LEAST_SPREAD = 1e-4
"""Of a channel that never varied. It is small, so that a model's noise there moves nothing."""


class Statistics(Section):
    """A model's value is `(value - centre) / spread`. Each has one row, or one for each slot."""

    fingerprint: dict[str, Any]
    centre: list[list[Number]]
    spread: list[list[Annotated[Number, Field(gt=0)]]]

    @classmethod
    def measure(cls, config: FormatConfig, chunks: Floats) -> Self:
        """`chunks` is (examples, slots, channels), not normalised."""
        assert config.normalisation is not None
        if config.normalisation.per == "dimension":
            chunks = chunks.reshape(-1, 1, chunks.shape[-1])
        if config.normalisation.method == "mean_std":
            centre, spread = chunks.mean(0), chunks.std(0)
        else:
            low, high = chunks.min(0), chunks.max(0)
            if config.normalisation.method == "quantiles":
                inner = np.quantile(chunks, [0.01, 0.99], axis=0)
                # What varies only seldom, as a gripper may, keeps its whole range.
                low, high = np.where(inner[1] - inner[0] > _LEAST_SPREAD, inner, [low, high])
            centre, spread = (high + low) / 2, (high - low) / 2
        spread = np.maximum(spread, _LEAST_SPREAD)
        return cls(fingerprint=config.fingerprint, centre=centre.tolist(), spread=spread.tolist())

    def require_fit(self, config: FormatConfig) -> None:
        assert config.normalisation is not None
        name, expected = config.normalisation.file, config.fingerprint
        for key in expected | self.fingerprint:
            theirs, ours = self.fingerprint.get(key), expected.get(key)
            if theirs != ours:
                raise FormatError(
                    one_line(
                        f"{name} was measured for another format: its {key} is "
                        f"{json.dumps(theirs)}, and the config's is {json.dumps(ours)}"
                    )
                )
        rows = config.slots if config.normalisation.per == "slot" else 1
        for key, table in (("centre", self.centre), ("spread", self.spread)):
            if [*map(len, table)] != [len(config.channels)] * rows:
                raise FormatError(
                    f"{name}: {key} should be {rows} by {len(config.channels)}, "
                    f"to cover {', '.join(config.channels)}"
                )

    def save(self, path: Path) -> None:
        try:
            path.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")
        except OSError as error:
            raise FormatError(f"cannot write {path}: {error.strerror}") from error
