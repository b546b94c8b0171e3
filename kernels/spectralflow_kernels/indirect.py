"""Calling a kernel through its address.

Numba copies each callee into its caller and optimises it again, at every level of a chain of
calls. For a large kernel that takes a second or two a level, which an address saves.
"""

from typing import Any

import numba
from numba import types
from numba.core import cgutils

from .simd import intrinsic


def address_of(kernel: Any, *examples: Any) -> int:
    """Where the kernel's code is, for arguments like these. It is good in this process only."""
    signature = tuple(numba.typeof(example) for example in examples)
    kernel.compile(signature)
    compiled = kernel.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def call_at(typing: Any, address: Any, arguments: Any) -> Any:
    """Call a kernel that returns a float, with a tuple of arguments just like its examples."""
    kinds = [types.unliteral(kind) for kind in arguments]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(types.float64, kinds).as_pointer()
        callee, given = (
            builder.inttoptr(values[0], pointer),
            cgutils.unpack_tuple(builder, values[1]),
        )
        status, result = convention.call_function(builder, callee, types.float64, kinds, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(types.intp, arguments), lower
