"""Teaches Numba the `lanes` vocabulary, as LLVM vector instructions that suit any CPU."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from llvmlite import ir

from kinitro.render.fast.native import lanes
from kinitro.render.fast.native.lanes import LANES

_core: Any = numba.core
_extending: Any = numba.extending
types = _core.types
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Vector(numba.core.types.Type):
    def __init__(self, scalar: Any, element: ir.Type) -> None:
        self.scalar = scalar
        self.llvm = ir.VectorType(element, LANES)
        super().__init__(f"Vector({scalar})")


FLOAT = Vector(types.float32, ir.FloatType())
INT = Vector(types.int32, _I32)
MASK = Vector(types.boolean, ir.IntType(1))


def _common(*given: Any) -> Vector:
    """The lanes that hold all of these types."""
    scalars = [kind.scalar if isinstance(kind, Vector) else kind for kind in given]
    if any(isinstance(scalar, types.Float) for scalar in scalars):
        return FLOAT
    return MASK if all(isinstance(scalar, types.Boolean) for scalar in scalars) else INT


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if given == wanted or not isinstance(wanted, Vector):
        return context.cast(builder, value, given, wanted)
    if isinstance(given, Vector):
        change = {(INT, FLOAT): builder.sitofp, (FLOAT, INT): builder.fptosi}
        return (change | {(MASK, INT): builder.zext})[given, wanted](value, wanted.llvm)
    scalar = context.cast(builder, value, given, wanted.scalar)
    return _shuffle(
        builder, builder.insert_element(wanted.llvm(None), scalar, _I32(0)), [0] * LANES
    )


def _define(function: Any, typer: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """`typer` gives the result's type and what the arguments are converted to for `emit`."""

    class Template(numba.core.typing.templates.AbstractTemplate):
        def generic(self, given: Any, keywords: Any) -> Any:
            if function.__module__ == lanes.__name__ or any(isinstance(g, Vector) for g in given):
                return typer(*given)[0](*map(types.unliteral, given))
            return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted = typer(*signature.args)[1:]
        triples = zip(values, signature.args, wanted, strict=True)
        result = emit(builder, *(_convert(context, builder, *triple) for triple in triples))
        if signature.return_type == types.none:
            return context.get_dummy_value()
        if isinstance(result, list):
            return context.make_tuple(builder, signature.return_type, result)
        return result

    _core.typing.templates.infer_global(function)(Template)
    patterns = [[types.VarArg(types.Any)]]
    if function.__module__ != lanes.__name__:
        patterns = [[Vector], [Vector, Vector], [Vector, types.Any], [types.Any, Vector]]
    for pattern in patterns:
        _extending.lower_builtin(function, *pattern)(lower)


def _alike(*given: Any) -> tuple[Vector, ...]:
    return (_common(*given),) * (len(given) + 1)


def _is_float(value: Any) -> bool:
    return bool(value.type == FLOAT.llvm)


def _shuffle(builder: Any, first: Any, order: list[int], second: Any = None) -> Any:
    return builder.shuffle_vector(first, second or first, INT.llvm(order))


def _intrinsic(name: str, builder: Any, *values: Any, result: Any = None) -> Any:
    kind = ir.FunctionType(result or values[0].type, [value.type for value in values])
    return builder.call(_core.cgutils.get_or_insert_function(builder.module, kind, name), values)


def _arithmetic(on_floats: str, on_ints: str, builder: Any, *values: Any) -> Any:
    return getattr(builder, on_floats if _is_float(values[0]) else on_ints)(*values)


def _compare(relation: str, builder: Any, first: Any, second: Any) -> Any:
    compare = builder.fcmp_ordered if _is_float(first) else builder.icmp_signed
    return compare(relation, first, second)


def _prefer(relation: str, builder: Any, value: Any, bound: Any) -> Any:
    return builder.select(_compare(relation, builder, value, bound), value, bound)


def _reduce(relation: str, builder: Any, value: Any) -> Any:
    for distance in (8, 4, 2, 1):
        other = _shuffle(builder, value, [lane ^ distance for lane in range(LANES)])
        value = _prefer(relation, builder, value, other)
    return builder.extract_element(value, _I32(0))


def _address(builder: Any, array: Any, start: Any) -> Any:
    vector = ir.VectorType(array.type.pointee, LANES)
    return builder.bitcast(builder.gep(array, [start]), vector.as_pointer())


def _load(builder: Any, array: Any, start: Any) -> Any:
    return builder.load(_address(builder, array, start), align=4)


def _store(builder: Any, array: Any, start: Any, value: Any) -> None:
    builder.store(value, _address(builder, array, start), align=4)


def _spill(builder: Any, value: Any) -> Any:
    slot = _core.cgutils.alloca_once(builder, value.type)
    builder.store(value, slot)
    return builder.bitcast(slot, value.type.element.as_pointer())


def _each_lane(builder: Any, value: Any) -> list[Any]:
    # Hiding where the copy is keeps LLVM from extracting the lanes, which costs more than loads.
    copy = _spill(builder, value)
    hidden = builder.asm(ir.FunctionType(copy.type, [copy.type]), "", "=r,0", [copy], False)
    return [builder.load(builder.gep(hidden, [_I32(lane)])) for lane in range(LANES)]


def _prefetch(builder: Any, array: Any, index: Any) -> None:
    address = builder.bitcast(builder.gep(array, [index]), ir.IntType(8).as_pointer())
    reading, keep, data = _I32(0), _I32(3), _I32(1)
    _intrinsic("llvm.prefetch.p0", builder, address, reading, keep, data, result=ir.VoidType())


def _gather(builder: Any, array: Any, indices: Any) -> Any:
    result = ir.VectorType(array.type.pointee, LANES)(None)
    for lane, index in enumerate(_each_lane(builder, indices)):
        item = builder.load(builder.gep(array, [index]))
        result = builder.insert_element(result, item, _I32(lane))
    return result


def _transpose(builder: Any, rows: list[Any]) -> list[Any]:
    """Swaps ever smaller blocks across the diagonal."""
    for block in (8, 4, 2, 1):
        low = [LANES + lane - block if lane & block else lane for lane in range(LANES)]
        high = [LANES + lane if lane & block else lane + block for lane in range(LANES)]
        rows = [
            _shuffle(builder, rows[row & ~block], high if row & block else low, rows[row | block])
            for row in range(LANES)
        ]
    return rows


def _gather_rows(builder: Any, array: Any, starts: Any) -> list[Any]:
    return _transpose(builder, [_load(builder, array, at) for at in _each_lane(builder, starts)])


def _scatter_rows(builder: Any, array: Any, starts: Any, values: Any) -> None:
    columns = _core.cgutils.unpack_tuple(builder, values)
    rows = _transpose(builder, columns + [FLOAT.llvm(None)] * (LANES - len(columns)))
    for start, row in zip(_each_lane(builder, starts), rows, strict=True):
        _store(builder, array, start, row)


def _add_bytes(builder: Any, *values: Any) -> Any:
    octets = [builder.bitcast(value, ir.VectorType(ir.IntType(8), 4 * LANES)) for value in values]
    return builder.bitcast(_intrinsic("llvm.uadd.sat.v64i8", builder, *octets), INT.llvm)


def _install_operators() -> None:
    for name, instructions in {
        "add": ("fadd", "add"),
        "sub": ("fsub", "sub"),
        "mul": ("fmul", "mul"),
        "truediv": ("fdiv", ""),
        "and": ("", "and_"),
        "or": ("", "or_"),
        "lshift": ("", "shl"),
        "rshift": ("", "lshr"),
    }.items():
        for spelling in (f"__{name}__", f"__i{name}__"):
            _define(getattr(operator, spelling), _alike, partial(_arithmetic, *instructions))
    relations = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
    for name, relation in relations.items():
        compare = partial(_compare, relation)
        _define(getattr(operator, name), lambda a, b: (MASK, *_alike(a, b)[1:]), compare)
    _define(operator.neg, _alike, partial(_arithmetic, "fneg", "neg"))
    _define(operator.invert, _alike, lambda b, v: b.xor(v, v.type([-1] * LANES)))
    _define(abs, _alike, partial(_intrinsic, "llvm.fabs.v16f32"))


def _install_memory() -> None:
    _define(lanes.load, lambda a, i: (_common(a.dtype), a, types.int64), _load)
    _define(lanes.store, lambda a, i, v: (types.none, a, types.int64, _common(a.dtype)), _store)
    _define(lanes.gather, lambda a, i: (_common(a.dtype), a, INT), _gather)
    _define(lanes.gather_rows, lambda a, i: (types.UniTuple(FLOAT, LANES), a, INT), _gather_rows)
    _define(lanes.scatter_rows, lambda a, i, t: (types.none, a, INT, t), _scatter_rows)
    _define(lanes.prefetch, lambda a, i: (types.none, a, types.int64), _prefetch)
    _define(lanes.spill, lambda v: (types.CPointer(v.scalar), v), _spill)
    _define(
        lanes.spill_each,
        lambda t: (types.UniTuple(types.CPointer(t.dtype.scalar), len(t)), t),
        lambda b, t: [_spill(b, value) for value in _core.cgutils.unpack_tuple(b, t)],
    )
    _define(
        lanes.pick,
        lambda t, i: (types.UniTuple(t.dtype.dtype, len(t)), t, types.int64),
        lambda b, t, i: [b.load(b.gep(copy, [i])) for copy in _core.cgutils.unpack_tuple(b, t)],
    )


def _install_functions() -> None:
    _define(lanes.lane_numbers, lambda: (INT,), lambda b: INT.llvm(list(range(LANES))))
    _define(lanes.floats, lambda v: (FLOAT, FLOAT), lambda b, v: v)
    _define(lanes.ints, lambda v: (INT, INT), lambda b, v: v)
    _define(
        lanes.reinterpret,
        lambda v: (INT if v == FLOAT else FLOAT, v),
        lambda b, v: b.bitcast(v, INT.llvm if _is_float(v) else FLOAT.llvm),
    )
    _define(
        lanes.where,
        lambda c, x, y: (_common(x, y), MASK, *_alike(x, y)[1:]),
        lambda b, c, x, y: b.select(c, x, y),
    )
    _define(lanes.minimum, _alike, partial(_prefer, "<"))
    _define(lanes.maximum, _alike, partial(_prefer, ">"))
    _define(lanes.lowest, lambda v: (v.scalar, v), partial(_reduce, "<"))
    _define(lanes.highest, lambda v: (v.scalar, v), partial(_reduce, ">"))
    for function in (lanes.floor, lanes.ceil, lanes.rint, lanes.sqrt):
        emit = partial(_intrinsic, f"llvm.{function.__name__}.v16f32")
        _define(function, lambda v: (FLOAT, FLOAT), emit)
    _define(lanes.add_bytes, _alike, _add_bytes)
    _define(
        lanes.neighbours,
        lambda v: (types.UniTuple(v, 3), v),
        lambda b, v: [_shuffle(b, v, [lane ^ k for lane in range(LANES)]) for k in (1, 2, 3)],
    )
    _define(
        lanes.bits,
        lambda c: (types.int64, MASK),
        lambda b, c: b.zext(b.bitcast(c, ir.IntType(LANES)), _I64),
    )
    _define(
        lanes.first_bit,
        lambda n: (types.int64, types.int64),
        lambda b, n: b.cttz(n, ir.IntType(1)(1)),
    )


def install() -> None:
    _extending.register_model(Vector)(
        lambda manager, kind: _extending.models.PrimitiveModel(manager, kind, kind.llvm)
    )
    _install_operators()
    _install_memory()
    _install_functions()
