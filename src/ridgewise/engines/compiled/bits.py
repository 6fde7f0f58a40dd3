"""The Tanimoto similarity of fingerprints that are packed into 64-bit words."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ridgewise.engines.compiled.building import routine
from ridgewise.engines.compiled.simd import intrinsic

# A fingerprint's words are a whole number of vectors of this many.
WORDS = 8


@intrinsic
def _shared_bits(_: Any, first: Any, at_first: Any, second: Any, at_second: Any) -> Any:
    """The bits that are set in both of two vectors, at flat offsets in C-contiguous arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        vector = ir.VectorType(word, WORDS)

        def load(position: int) -> Any:
            array = context.make_array(signature.args[position])(context, builder, arguments[position])
            start = builder.gep(array.data, [arguments[position + 1]])
            return builder.load(builder.bitcast(start, vector.as_pointer()), align=8)

        def call(name: str, result: Any, argument: Any) -> Any:
            kind = ir.FunctionType(result, [vector])
            function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WORDS}i64")
            return builder.call(function, [argument])

        return call("vector.reduce.add", word, call("ctpop", vector, builder.and_(load(0), load(2))))

    return types.int64(first, types.intp, second, types.intp), generate


@routine
def similarities(A: np.ndarray, B: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Between the rows of A and those of B, which have `left` and `right` bits set."""
    words = A.shape[1]
    for row in range(len(A)):
        for column in range(len(B)):
            shared = 0
            for word in range(0, words, WORDS):
                shared += _shared_bits(A, row * words + word, B, column * words + word)
            union = left[row] + right[column] - shared
            # Two empty fingerprints are alike.
            out[row, column] = (shared + (union == 0)) / (union + (union == 0))
