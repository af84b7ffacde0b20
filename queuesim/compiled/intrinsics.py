"""The few things that the engine needs and Numba's Python subset cannot say.

Calling schedulers by address is what lets one kernel, cached on disk, serve any of them.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, make_attribute_wrapper, models, overload, register_model
from numba.np.arrayobj import populate_array

from queuesim.policies.hook import ATTRIBUTES, State, own_queues

_MORE = (*ATTRIBUTES, "_start", "_stop")


def _address_of(typing: Any, value: Any) -> Any:
    """A pointer to a copy of the value on the caller's stack."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.data_model_manager[value].as_data(builder, arguments[0])
        return cgutils.alloca_once_value(builder, data)

    return types.CPointer(value)(value), generate


def _call(typing: Any, address: Any, pointer: Any, index: Any) -> Any:
    """Call the compiled `function(pointer, index)` at an address. Its exceptions pass through."""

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
    def column(typing: Any, matrix: Any, start: Any, stop: Any, lane: Any) -> Any:
        """`matrix[start:stop, lane]`, borrowed, so that no reference is counted for it."""
        result = types.Array(matrix.dtype, 1, "A", readonly=not writeable)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            whole = context.make_array(matrix)(context, builder, arguments[0])
            start, stop, lane = arguments[1:]
            view = context.make_array(result)(context, builder)
            populate_array(
                view,
                data=cgutils.get_item_pointer(context, builder, matrix, whole, [start, lane]),
                shape=[builder.sub(stop, start)],
                strides=[builder.extract_value(whole.strides, 0)],
                itemsize=whole.itemsize,
                meminfo=None,
            )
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


class StateType(types.NamedTuple):  # type: ignore[misc]
    """A tuple of eight that has further attributes, as `State` is."""

    def __init__(self, fields: tuple[Any, ...], attributes: tuple[Any, ...]) -> None:
        self.attributes = attributes
        super().__init__(fields, State)
        self.name += f" and {attributes}"

    @property
    def key(self) -> Any:
        return self.types, self.attributes


class _StateModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: StateType) -> None:
        names = *State._fields, *map("at{}".format, _MORE)
        super().__init__(manager, kind, list(zip(names, (*kind, *kind.attributes), strict=True)))


def _make_state(typing: Any, fields: Any, attributes: Any) -> Any:
    """From two tuples, in the order of `State._fields` and of `_MORE`."""
    result = StateType(tuple(fields), tuple(attributes))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [value for each in arguments for value in cgutils.unpack_tuple(builder, each)]
        return context.make_tuple(builder, result, values)

    return result(fields, attributes), generate


def _own_queues(state):  # type: ignore[no-untyped-def]
    return lambda state: range(max(state._start, 0), state._stop)  # so no index can be negative


def _lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of a word's lowest 1."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


register_model(StateType)(_StateModel)
overload(own_queues, jit_options={"forceinline": True})(_own_queues)
for _name in _MORE:
    make_attribute_wrapper(StateType, f"at{_name}", _name)
address_of, call = intrinsic(_address_of), intrinsic(_call)
make_state, lowest_bit = intrinsic(_make_state), intrinsic(_lowest_bit)
column, writeable_column = _column(False), _column(True)
stretch, writeable_stretch = _stretch(False), _stretch(True)
