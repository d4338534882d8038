"""Calls from Numba to csrc/capi/capi.hpp, and the conversions that their arguments need.

Compiled code refers to each function by a name that this module registers with LLVM in every
process. An address would change from one process to the next, and Numba would refuse to cache it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import get_cython_function_address, overload

from infobottle import _native, capi
from infobottle._numba_errors import ERRORS, Response, respond

# Numba's annotations keep the typing context, which callers do not pass.
intrinsic: Any = extending.intrinsic

_PREFIX = "infobottle_"
_STATUS, _INDEX = ir.IntType(32), ir.IntType(64)
_NO_RESPONSE = -1

for _name, _address in _native.addresses.items():
    binding.add_symbol(_PREFIX + _name, _address)
binding.add_symbol(_PREFIX + "check", get_cython_function_address(capi.__name__, "check"))
binding.add_symbol(_PREFIX + "respond", id(respond))  # the address of the Python object


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, _PREFIX + name)
    return builder.call(function, arguments)


def _to_c(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """An array as its data, a tuple as a pointer to a struct, and a number in eight bytes."""
    if isinstance(kind, types.Array):
        pointer = context.make_array(kind)(context, builder, value).data
    elif isinstance(kind, types.BaseTuple):
        struct = cgutils.make_anonymous_struct(builder, _each_to_c(context, builder, kind, value))
        pointer = cgutils.alloca_once_value(builder, struct)
    else:
        wide = types.float64 if isinstance(kind, types.Float) else types.int64
        return context.cast(builder, value, kind, wide)
    return builder.bitcast(pointer, cgutils.voidptr_t)


def _each_to_c(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    pairs = zip(kinds, cgutils.unpack_tuple(builder, values), strict=True)
    return [_to_c(context, builder, kind, value) for kind, value in pairs]


def native(name: str, n_floats: int = 0, n_integers: int = 0) -> Any:
    """A function of a tuple of arguments. It returns the status, then the fields of the struct,
    so many floats and then integers, that the C function fills through its last argument.
    """
    fields = [types.float64] * n_floats + [types.int64] * n_integers
    returned = types.Tuple([types.int32, *fields])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = _each_to_c(context, builder, signature.args[0], values[0])
        layout = ir.LiteralStructType([context.get_value_type(field) for field in fields])
        struct = cgutils.alloca_once(builder, layout, zfill=True)
        if fields:
            arguments.append(builder.bitcast(struct, cgutils.voidptr_t))
        status = _call(builder, name, _STATUS, arguments)
        filled = cgutils.unpack_tuple(builder, builder.load(struct), len(fields))
        return context.make_tuple(builder, returned, [status, *filled])

    return intrinsic(lambda typing, arguments: (returned(arguments), lower))


@intrinsic
def max_clusters(typing: Any, arguments: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        converted = _each_to_c(context, builder, signature.args[0], values[0])
        return _call(builder, "max_clusters", _INDEX, converted)

    return types.int64(arguments), lower


def _call_python_api(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _postpone_exception(python: Any, builder: Any) -> None:
    """Clear the pending exception, and have one of its type raised when this thread runs Python."""
    thread = _call_python_api(builder, "PyThread_get_thread_ident", python.ulong)
    _call_python_api(builder, "PyThreadState_SetAsyncExc", _STATUS, thread, python.err_occurred())
    python.err_clear()


def _ask_python(context: Any, builder: Any, status: Any) -> Any:
    """The result of ``respond``. Ctrl-C is raised here, or after the loop if that is parallel."""
    # Taking the GIL gives a worker a thread state, so look first.
    state = _call_python_api(builder, "PyGILState_GetThisThreadState", cgutils.voidptr_t)
    is_worker = cgutils.is_null(builder, state)
    python = context.get_python_api(builder)
    response = cgutils.alloca_once_value(builder, _INDEX(_NO_RESPONSE))

    def response_is(value: int) -> Any:
        return _equals(builder, builder.load(response), value)

    held = python.gil_ensure()
    arguments = [python.long_from_signed_int(status), python.bool_from_bool(is_worker)]
    function = python.get_c_object(_PREFIX + "respond")
    for _ in range(2):  # Ctrl-C may land in the first call.
        with builder.if_then(response_is(_NO_RESPONSE)), python.err_push(keep_new=True):
            answer = python.call_function_objargs(function, arguments)
            with builder.if_then(cgutils.is_not_null(builder, answer)):
                builder.store(python.long_as_longlong(answer), response)
                python.decref(answer)
    for argument in arguments:
        python.decref(argument)
    is_parallel = builder.or_(response_is(Response.KEEP_RESULT), response_is(Response.GIVE_NAN))
    with (
        builder.if_then(cgutils.is_not_null(builder, python.err_occurred())),
        builder.if_else(is_parallel) as (in_parallel, otherwise),
    ):
        with in_parallel:
            _postpone_exception(python, builder)
        with otherwise:
            builder.store(_INDEX(_NO_RESPONSE), response)
    python.gil_release(held)
    with builder.if_then(response_is(_NO_RESPONSE)):
        context.call_conv.return_exc(builder)
    return builder.load(response)


def _equals(builder: Any, value: Any, constant: int) -> Any:
    return builder.icmp_signed("==", value, value.type(int(constant)))


def _raise_or_warn(context: Any, builder: Any, status: Any) -> None:
    """Errors are Numba's own, so that compiled code can catch them."""
    for code, error in ERRORS.items():
        with builder.if_then(_equals(builder, status, code)):
            context.call_conv.return_user_exc(builder, type(error), error.args)
    with builder.if_then(cgutils.is_not_null(builder, _call(builder, "check", _STATUS, [status]))):
        context.call_conv.return_exc(builder)


@intrinsic
def failed(typing: Any, status: Any) -> Any:
    """Raise or warn for a status. A parallel loop cannot raise, and there a failure gives True."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        status = context.cast(builder, values[0], signature.args[0], types.int32)
        gives_nan = cgutils.alloca_once_value(builder, cgutils.false_bit)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            response = _ask_python(context, builder, status)
            with builder.if_then(_equals(builder, response, Response.RAISE_OR_WARN)):
                _raise_or_warn(context, builder, status)
            builder.store(_equals(builder, response, Response.GIVE_NAN), gives_nan)
        return builder.load(gives_nan)

    return types.boolean(types.int64), lower


def _by_type(choose: Callable[..., Any]) -> Any:
    """A function for compiled code alone, whose body ``choose`` picks by the arguments' types."""

    def function(*arguments: Any) -> Any:
        raise NotImplementedError(f"{choose.__name__} runs only in compiled code.")

    function.__qualname__ = function.__name__ = choose.__name__
    overload(function, strict=False)(choose)
    return function


def _is_float32(array: Any, name: str, dimensions: tuple[int, ...]) -> bool:
    real = types.Float | types.Integer | types.Boolean
    if not (
        isinstance(array, types.Array)
        and array.ndim in dimensions
        and isinstance(array.dtype, real)
    ):
        wanted = " or ".join(map(str, dimensions))
        raise TypingError(f"{name} must be a real array of {wanted} dimensions, not {array}.")
    return bool(array.dtype == types.float32)


def _contiguous(array: Any, float32: bool) -> Callable[..., Any]:
    dtype = types.float32 if float32 else types.float64
    if array.dtype != dtype:
        return lambda array, other=None: np.ascontiguousarray(array.astype(dtype))
    if array.layout != "C":
        return lambda array, other=None: np.ascontiguousarray(array)
    return lambda array, other=None: array


@_by_type
def matrix(array: Any, other: Any) -> Any:
    """``array`` contiguous, in float32 if both it and ``other`` are, and otherwise in float64."""
    return _contiguous(array, all(_is_float32(one, "A table", (2,)) for one in (array, other)))


@_by_type
def samples(array: Any, other: Any = None) -> Any:
    """``array`` contiguous, in float32 if it is, and otherwise in float64."""
    return _contiguous(array, _is_float32(array, "A sample", (1, 2)))


@_by_type
def start(init: Any) -> Any:
    """``init`` contiguous in float64 and its number of clusters, or a null pointer and 0."""
    if isinstance(init, types.NoneType | types.Omitted) or init is None:
        return lambda init: (0, 0)
    _is_float32(init, "init", (2,))
    return lambda init: (np.ascontiguousarray(init.astype(np.float64)), init.shape[1])


@_by_type
def whole(value: Any) -> Any:
    """An integer as it is. A cast would silently round a float."""
    if not isinstance(getattr(value, "type", value), types.Integer):
        raise TypingError(f"A count or seed must be a whole number, not {value}.")
    return lambda value: np.int64(value)
