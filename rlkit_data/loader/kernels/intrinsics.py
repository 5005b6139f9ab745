"""Raw memory operations for compiled kernels.

Rows lie in many separately mapped files, so kernels reach them by address. A copy of constant size compiles
to a few vector moves, which numba's own array assignment does not.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # Callers leave out the first argument, which numba's stubs do not know.
LINE = 64  # bytes in a cache line
_BYTES = cgutils.voidptr_t


@intrinsic
def address_of(typing: Any, array: Any) -> Any:
    """Of an array's first cell. Signed, as numba turns arithmetic on mixed signs into floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(
            context.make_array(array)(context, builder, arguments[0]).data, cgutils.intp_t
        )

    return types.intp(array), generate


@intrinsic
def copy(typing: Any, target: Any, source: Any, size: Any) -> Any:
    """memcpy between addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = (builder.inttoptr(address, _BYTES) for address in arguments[:2])
        cgutils.raw_memcpy(builder, target, source, arguments[2], 1)

    return types.void(types.intp, types.intp, types.intp), generate


@intrinsic
def differ(typing: Any, first: Any, second: Any, size: Any) -> Any:
    """memcmp between addresses, which stops at the first difference and still vectorises."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [_BYTES, _BYTES, cgutils.intp_t])
        function = cgutils.get_or_insert_function(builder.module, kind, "memcmp")
        pointers = [builder.inttoptr(address, _BYTES) for address in arguments[:2]]
        return cgutils.is_not_null(builder, builder.call(function, [*pointers, arguments[2]]))

    return types.boolean(types.intp, types.intp, types.intp), generate


@intrinsic
def copy_past_cache(typing: Any, target: Any, source: Any, size: Any) -> Any:
    """Copy 4, 8, 16, 32 or 64 bytes to a target aligned to as many. Call `fence` after the last.

    `size` is meant to be a constant, which leaves one of the cases.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source, size = arguments
        for width in (4, 8, 16, 32, 64):
            kind = ir.IntType(8 * width) if width <= 8 else ir.VectorType(ir.IntType(64), width // 8)
            with builder.if_then(builder.icmp_signed("==", size, size.type(width))):
                value = builder.load(builder.inttoptr(source, kind.as_pointer()), align=1, typ=kind)
                store = builder.store(value, builder.inttoptr(target, kind.as_pointer()), align=width)
                store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return types.void(types.intp, types.intp, types.intp), generate


@intrinsic
def fence(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


@intrinsic
def zero(typing: Any, target: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.memset(builder, builder.inttoptr(arguments[0], _BYTES), arguments[1], 0)

    return types.void(types.intp, types.intp), generate


def _unsigned_at(bits: int) -> Any:
    def load(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = ir.IntType(bits)
            value = builder.load(builder.inttoptr(arguments[0], kind.as_pointer()), align=1, typ=kind)
            return builder.zext(value, cgutils.intp_t)

        return types.intp(types.intp), generate

    return intrinsic(load)


byte_at, pair_at = _unsigned_at(8), _unsigned_at(16)


@intrinsic
def float_at(typing: Any, address: Any) -> Any:
    """A float64, at any alignment."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.DoubleType()
        return builder.load(builder.inttoptr(arguments[0], kind.as_pointer()), align=1, typ=kind)

    return types.float64(types.intp), generate


@intrinsic
def store_word(typing: Any, address: Any, word: Any) -> Any:
    """Eight bytes, at any alignment."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), align=1)

    return types.void(types.intp, types.uint64), generate


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start loading a cache line. Any address is allowed."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        i32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, i32, i32, i32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, as_data = i32(0), i32(3), i32(1)
        builder.call(function, [builder.inttoptr(arguments[0], _BYTES), for_reading, keep_close, as_data])

    return types.void(types.intp), generate
