"""A saved estimator as a tree of JSON values and a set of numeric arrays, and back."""

import datetime
import inspect
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
from scipy import sparse

from ridgewise.saving.parameters import UnsavedSplitter, arguments_of, construct, name_of
from ridgewise.saving.schema import FIELDS, KIND_OF_CLASS, build

# Values kept as the text that `str` gives. A datetime is also a date, so it comes first.
_AS_TEXT: dict[str, tuple[type, Any]] = {
    "float": (float, float),
    "decimal": (Decimal, Decimal),
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
}


class TreeWriter:
    """`write` gives a value's tree, and collects the arrays that it refers to in `tensors`."""

    def __init__(self) -> None:
        self.tensors: dict[str, np.ndarray] = {}
        # Each array is held beside its tree, so that its id cannot be reused.
        self._written: dict[int, tuple[np.ndarray, Any]] = {}

    def write(self, value: Any, where: str) -> Any:
        """`where` says in an error which part of the model the value is."""
        if node := KIND_OF_CLASS.get(type(value)):
            fields = {name: self.write(getattr(value, name), name) for name in FIELDS[node]}
            return {"node": [node, fields]}
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.asarray(value), where)}
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, list | range):
            return [self.write(item, where) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.write(list(value), where)}
        if isinstance(value, np.ndarray):
            if id(value) not in self._written:
                self._written[id(value)] = value, self._array(value, where)
            return self._written[id(value)][1]
        if sparse.issparse(value):
            rows = value.tocsr()
            parts = [rows.data, rows.indices, rows.indptr, [int(size) for size in rows.shape]]
            return {
                "csr_array" if isinstance(value, sparse.sparray) else "csr_matrix": self.write(parts, where)
            }
        if isinstance(value, dict):
            return {"dict": [self.write([key, item], f"{where}[{key!r}]") for key, item in value.items()]}
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.write(value.get_state(), where)}
        if isinstance(value, np.random.Generator) and isinstance(value.bit_generator, np.random.PCG64):
            return {"generator": self.write(value.bit_generator.state, where)}
        for tag, (kind, _) in _AS_TEXT.items():
            if isinstance(value, kind):
                return {tag: str(value)}
        return self._object(value, where)

    def _array(self, array: np.ndarray, where: str) -> Any:
        kind = array.dtype.kind
        if kind in "OUST":
            tag = {"U": "strings", "S": "strings"}.get(kind, "objects")
            return {tag: [list(array.shape), self.write(array.ravel().tolist(), where)]}
        if kind in "mM":
            return {"times": [array.dtype.name, self._array(array.astype(np.int64), where)]}
        if kind not in "biuf" or array.itemsize > 8:
            raise TypeError(f"Cannot save {where}: a model file holds no arrays of {array.dtype}.")
        # Memory order decides the order of sums in BLAS, and so the last bits of a prediction.
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return {"transposed": self._array(array.T, where)}
        name = str(len(self.tensors))
        self.tensors[name] = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        return {"tensor": name}

    def _object(self, value: Any, where: str) -> Any:
        name = name_of(type(value))
        if name is None:
            what = (
                "is a function, which is code" if inspect.isroutine(value) else f"is a {type(value).__name__}"
            )
            raise TypeError(
                f"Cannot save {where}: it {what}, and a model file holds only data and ridgewise's own "
                "classes. Use a built-in kernel or value, or save the model with pickle or joblib."
            )
        arguments = {key: self.write(item, f"{where}.{key}") for key, item in arguments_of(value).items()}
        return {"object": [name, arguments]}


def saveable_splitter(cv: Any) -> Any:
    """`cv` itself, or a stand-in if a model file cannot hold it."""
    try:
        TreeWriter().write(cv, "cv")
    except TypeError:
        return UnsavedSplitter(type(cv).__name__)
    return cv


def read_tree(
    tree: Any, tensors: dict[str, np.ndarray], make_object: Callable[[str, dict[str, Any]], Any] = construct
) -> Any:
    """The value that `TreeWriter.write` made `tree` from."""
    if isinstance(tree, list):
        return [read_tree(item, tensors, make_object) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((tag, content),) = tree.items()
    if tag in ("node", "object"):
        name, fields = content
        values = {key: read_tree(item, tensors, make_object) for key, item in fields.items()}
        return (build if tag == "node" else make_object)(name, values)
    content = read_tree(content, tensors, make_object)
    match tag:
        case "tensor":
            return tensors[content]
        case "transposed":
            return content.T
        case "scalar":
            return content[()]
        case "tuple":
            return tuple(content)
        case "dict":
            return dict(content)
        case "bytes":
            return bytes.fromhex(content)
        case "strings" if all(isinstance(item, str | bytes) for item in content[1]):
            return np.array(content[1], dtype=None if content[1] else str).reshape(content[0])
        case "objects":
            return np.fromiter(content[1], dtype=object).reshape(content[0])
        case "times" if np.dtype(content[0]).kind in "mM":
            return content[1].astype(content[0])
        case "csr_array" | "csr_matrix":
            matrix = getattr(sparse, tag)(tuple(content[:3]), shape=tuple(content[3]))
            matrix.check_format(full_check=True)  # SciPy's products trust the indices
            return matrix
        case "random_state" if 0 <= content[2] <= len(content[1]):  # NumPy trusts the position
            random_state = np.random.RandomState()
            random_state.set_state(content)
            return random_state
        case "generator":
            bits = np.random.PCG64()
            bits.state = content
            return np.random.Generator(bits)
        case _ if tag in _AS_TEXT:
            return _AS_TEXT[tag][1](content)
    raise ValueError(f"it holds an invalid {tag!r} entry")
