"""Sixteen values worked on at once: the vector vocabulary of the kernels.

Lanes hold float32, int32 or booleans and take Python's arithmetic, comparison and bit operators.
A scalar beside lanes is copied to each; ints beside floats become floats; `>>` fills with zeros.
The functions exist only in compiled code: `lower_lanes` gives them their bodies.
"""

from typing import Any, TypeAlias

from numpy.typing import NDArray

LANES = 16

Lanes: TypeAlias = Any
"""Lanes, or a scalar that stands for the same value in each."""


def lane_numbers() -> Lanes:
    """0 to 15."""


def floats(value: Lanes) -> Lanes:
    """Converts to float lanes."""


def ints(value: Lanes) -> Lanes:
    """Converts to int lanes, towards zero. The value must be in range."""


def reinterpret(value: Lanes) -> Lanes:
    """The same bits, as ints if they were floats and as floats if they were ints."""


def load(array: NDArray[Any], start: int) -> Lanes:
    """Consecutive items."""


def store(array: NDArray[Any], start: int, value: Lanes) -> None:
    """Writes consecutive items."""


def gather(array: NDArray[Any], indices: Lanes) -> Lanes:
    """One item for each lane."""


def gather_rows(array: NDArray[Any], starts: Lanes) -> Any:
    """A tuple of sixteen whose item `k` is `gather(array, starts + k)`, at far less cost."""


def scatter_rows(array: NDArray[Any], starts: Lanes, values: tuple[Lanes, ...]) -> None:
    """The reverse of `gather_rows`. Fewer than sixteen values are followed by zeros."""


def prefetch(array: NDArray[Any], index: int) -> None:
    """Starts an item on its way to the cache. The index may be out of range."""


def spill(value: Lanes) -> Any:
    """A copy on the stack, to be indexed by lane."""


def spill_each(values: tuple[Lanes, ...]) -> Any:
    """Spills a tuple of lanes of one type, for `pick`."""


def pick(spilled: Any, lane: int) -> Any:
    """One lane of each, as a tuple of scalars."""


def where(condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    """Chooses lane by lane."""


def minimum(value: Lanes, bound: Lanes) -> Lanes:
    """The smaller; `bound` if `value` is NaN."""


def maximum(value: Lanes, bound: Lanes) -> Lanes:
    """The larger; `bound` if `value` is NaN."""


def lowest(value: Lanes) -> Any:
    """The smallest lane, as a scalar."""


def highest(value: Lanes) -> Any:
    """The largest lane, as a scalar."""


def floor(value: Lanes) -> Lanes:
    """Rounds down."""


def ceil(value: Lanes) -> Lanes:
    """Rounds up."""


def rint(value: Lanes) -> Lanes:
    """Rounds to the nearest whole number, halves to even."""


def sqrt(value: Lanes) -> Lanes:
    """The square root."""


def add_bytes(first: Lanes, second: Lanes) -> Lanes:
    """Adds the four bytes of each int separately, stopping at 255."""


def neighbours(value: Lanes) -> Any:
    """A tuple of three in which lane `i` holds lane `i ^ 1`, `i ^ 2` and `i ^ 3`."""


def bits(condition: Lanes) -> Any:
    """An int whose bit `i` is lane `i`."""


def first_bit(number: int) -> Any:
    """The position of the lowest set bit of a scalar that is not zero."""
