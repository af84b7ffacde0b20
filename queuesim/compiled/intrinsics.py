"""The few things that the engine needs and Numba's Python subset cannot say."""

import hashlib
from collections.abc import Collection
from functools import cache
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_getattr_generic, models, register_model
from numba.np.arrayobj import populate_array, record_getattr

from queuesim.compiled.records import SIM, TABLES


class SimType(types.Record):  # type: ignore[misc]
    """A record whose tables read as arrays, so that one pointer gives a handler everything."""

    dtype = SIM

    def __init__(self) -> None:
        fields = []
        for name, (kind, offset, *_) in (SIM.fields or {}).items():
            entries = numba.from_dtype(TABLES.get(name, kind))
            kind = types.Array(entries, 1, "C") if name in TABLES else entries
            fields.append((name, {"type": kind, "offset": offset}))
        super().__init__(fields, SIM.itemsize, aligned=True)
        # Numba's own name for it would fill a page of every message.
        self.name = f"Sim({hashlib.sha256(str(self).encode()).hexdigest()[:16]})"


def _field_of_sim(context: Any, builder: Any, sim: Any, value: Any, name: str) -> Any:
    if name not in TABLES:
        return record_getattr(context, builder, sim, value, name)
    words = []
    for word in range(2):
        place = cgutils.get_record_member(
            builder, value, sim.offset(name) + 8 * word, cgutils.intp_t
        )
        words.append(builder.load(place))
        words[-1].set_metadata("invariant.load", builder.module.add_metadata([]))  # within a call
    table = context.make_array(sim.typeof(name))(context, builder)
    step = cgutils.intp_t(TABLES[name].itemsize)
    data = builder.inttoptr(words[0], table.data.type)
    populate_array(table, data, [words[1]], [step], itemsize=step, meminfo=None)
    return table._getvalue()


register_model(SimType)(models.RecordModel)
lower_getattr_generic(SimType)(_field_of_sim)


@cache
def sim_type() -> SimType:
    return SimType()


def _sim_at(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(sim_type()))

    return sim_type()(types.int64), generate


def _address_of(typing: Any, value: Any) -> Any:
    """A pointer to a copy of the value on the caller's stack."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.data_model_manager[value].as_data(builder, arguments[0])
        return cgutils.alloca_once_value(builder, data)

    return types.CPointer(value)(value), generate


def _call(typing: Any, address: Any, pointer: Any, index: Any) -> Any:
    """Call the compiled `function(pointer, index)` at an address. Its exceptions pass through.

    This is what lets one kernel, cached on disk, serve any rule.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, kinds = context.call_conv, (pointer, types.int64)
        function_type = convention.get_function_type(types.none, kinds)
        function = builder.inttoptr(arguments[0], function_type.as_pointer())
        status, _ = convention.call_function(builder, function, types.none, kinds, arguments[1:])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.int64, pointer, types.int64), generate


def _column(writeable: bool) -> Any:
    def column(typing: Any, matrix: Any, start: Any, count: Any, place: Any) -> Any:
        """`matrix[start : start + count, place]`, borrowed: no reference is counted for it."""
        result = types.Array(matrix.dtype, 1, "A", readonly=not writeable)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            whole = context.make_array(matrix)(context, builder, arguments[0])
            start, count, place = arguments[1:]
            view = context.make_array(result)(context, builder)
            data = cgutils.get_item_pointer(context, builder, matrix, whole, [start, place])
            step = builder.extract_value(whole.strides, 0)
            populate_array(view, data, [count], [step], itemsize=whole.itemsize, meminfo=None)
            return view._getvalue()

        return result(matrix, types.int64, types.int64, types.int64), generate

    return intrinsic(column)


def _stretch(writeable: bool) -> Any:
    def stretch(typing: Any, array: Any, start: Any, count: Any) -> Any:
        """`array.ravel()[start : start + count]` of a contiguous array, likewise borrowed."""
        result = types.Array(array.dtype, 1, "C", readonly=not writeable)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            whole = context.make_array(array)(context, builder, arguments[0])
            view = context.make_array(result)(context, builder)
            size = context.get_abi_sizeof(context.get_data_type(array.dtype))
            step = context.get_constant(types.intp, size)
            data = builder.gep(whole.data, [arguments[1]])
            populate_array(view, data, [arguments[2]], [step], itemsize=step, meminfo=None)
            return view._getvalue()

        return result(array, types.int64, types.int64), generate

    return intrinsic(stretch)


def showing(names: Collection[str]) -> Any:
    """A function that gives a state with `...` in all its other fields, which no code can use."""

    def show(typing: Any, state: Any) -> Any:
        kinds = [
            k if n in names else types.ellipsis for n, k in zip(state.fields, state, strict=True)
        ]
        result = types.NamedTuple(kinds, state.instance_class)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = zip(state.fields, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
            shown = [value if n in names else context.get_dummy_value() for n, value in values]
            return context.make_tuple(builder, result, shown)

        return result(state), generate

    return intrinsic(show)


def _lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of a word's lowest 1."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


sim_at, address_of, call = intrinsic(_sim_at), intrinsic(_address_of), intrinsic(_call)
lowest_bit = intrinsic(_lowest_bit)
column, writeable_column = _column(False), _column(True)
stretch, writeable_stretch = _stretch(False), _stretch(True)
