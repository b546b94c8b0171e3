"""Arrays of symbols, on which a NumPy function records its arithmetic instead of doing it.

Whatever is not known here to mean the same as in NumPy raises an exception.
"""

import functools
import math
import string
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from spectralflow_kernels import interpreter as op

from .graph import ADD, MULTIPLY, Graph, Nodes

_LARGEST_EXPONENT = 64
_KEEPING_WHOLE = ADD, MULTIPLY, op.MAXIMUM, op.ABSOLUTE, op.WHERE_LESS


class Symbols(NDArrayOperatorsMixin):
    """An array of a graph's nodes. Truth values are the numbers 0 and 1, with the dtype bool."""

    __slots__ = "dtype", "graph", "ndim", "nodes", "size"  # so that `z.shape = ...` is refused

    def __init__(self, graph: Graph, nodes: Any, dtype: np.dtype[Any]) -> None:
        self.graph, self.nodes, self.dtype = graph, np.asarray(nodes), dtype
        self.ndim, self.size = self.nodes.ndim, self.nodes.size

    @property
    def shape(self) -> tuple[int, ...]:
        return self.nodes.shape

    def lift(self, value: Any) -> "Symbols":
        """Other symbols, or numbers as constants, each of which is known by its bits."""
        if isinstance(value, Symbols) and value.graph is self.graph:
            return value
        if type(value) in (int, float):
            return Symbols(self.graph, self.graph.constant(value), np.dtype(type(value)))
        array = np.asarray(value)
        if array.dtype.kind not in "biuf" or hasattr(value, "mask"):
            raise TypeError("only real numbers can be traced")
        nodes = self.graph.apply(op.CONSTANT, array.astype(np.float64).view(np.int64))
        return Symbols(self.graph, nodes, array.dtype)

    def promoted(self, values: Sequence[Any]) -> list["Symbols"]:
        """In the type that NumPy gives them together, to which it rounds Python's numbers."""
        parts = [part if type(part) in (int, float) else self.lift(part) for part in values]
        graph, dtype = self.graph, np.result_type(*[getattr(part, "dtype", part) for part in parts])
        if dtype.kind in "iu" and dtype != np.int64:
            raise TypeError("overflow cannot be traced")
        nodes = [
            p.nodes if isinstance(p, Symbols) else graph.constant(dtype.type(p)) for p in parts
        ]
        return [Symbols(graph, own, dtype) for own in nodes]

    def _like(self, nodes: Any) -> "Symbols":
        return Symbols(self.graph, nodes, self.dtype)

    def _moved(self, name: str, nodes: Any) -> "Symbols":
        """Whether NumPy copies to merge axes depends on an order in memory, which is unknown."""
        if isinstance(nodes, tuple):
            raise TypeError("only one array can be moved")
        if name == "ravel" or (
            name == "reshape" and nodes.squeeze().shape != self.nodes.squeeze().shape
        ):
            _seal(self.nodes, nodes)
        return self._like(nodes)

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a symbol has no value")

    __array__ = __bool__ = __reduce__ = _refuse

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any
    ) -> "Symbols":
        if method != "__call__" or options:
            raise TypeError("only plain calls of a ufunc can be traced")
        operands, name = self.promoted(inputs), ufunc.__name__
        if not any(ufunc is getattr(sys.modules.get(own), name, None) for own in _LIBRARIES):
            raise TypeError(f"this is another {name} than the one that is known")
        if name in ("power", "float_power"):
            result = _power(self.lift(inputs[0]), inputs[1])
        elif _is_truth(operands[0]):
            result = _truth(_ON_TRUTHS[name](*operands))
        elif name == "reciprocal" and operands[0].dtype.kind != "f":
            raise TypeError("rounding cannot be traced")
        else:
            result = _ON_NUMBERS[name](*operands)
        self.graph.count(result.nodes, 1.0)
        if out is None:
            return self.lift(result)
        out[0][...] = result
        return self.lift(out[0])

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        name = function.__name__
        if name in _JOINING:
            if len(arguments) > 2 or options.keys() - {"axis"}:
                raise TypeError("these options are for numbers, and not for their nodes")
            parts = [self.lift(part) for part in arguments[0]]
            nodes = function([part.nodes for part in parts], *arguments[1:], **options)
            return Symbols(self.graph, nodes, np.result_type(*[part.dtype for part in parts]))
        if name in _MOVING:
            moved = function(arguments[0].nodes, *arguments[1:], **options)
            return (
                [*map(self._like, moved)] if isinstance(moved, list) else self._moved(name, moved)
            )
        lifted = [self.lift(part) if isinstance(part, np.ndarray) else part for part in arguments]
        return _FUNCTIONS[name](*lifted, **options)

    def __getattr__(self, name: str) -> Any:
        """The methods that are also functions."""
        if name in ("reshape", "transpose", "swapaxes", "squeeze", "repeat", "ravel", "copy"):
            method = getattr(self.nodes, name)
            return lambda *given, **named: self._moved(name, method(*given, **named))
        if name in ("sum", "mean", "prod", "max", "min", "dot", "clip"):
            return functools.partial(getattr(np, name), self)
        raise AttributeError(name)

    @property
    def T(self) -> "Symbols":
        return self._like(self.nodes.T)

    def astype(self, dtype: Any, copy: bool = True) -> "Symbols":
        """Only where no digits are lost."""
        if not (np.dtype(dtype).kind == "f" and np.can_cast(self.dtype, dtype)):
            raise TypeError("rounding cannot be traced")
        is_same = not copy and self.dtype == dtype
        return Symbols(self.graph, self.nodes if is_same else self.nodes.copy(), np.dtype(dtype))

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: Any) -> "Symbols":
        return self._like(self.nodes[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.dtype.kind != "f":
            raise TypeError("rounding cannot be traced")
        if not (self.ndim and _owner(self.nodes).flags.writeable):  # a scalar never changes
            raise TypeError("it is not known which other arrays would change too")
        self.nodes[index] = self.promoted([self, value])[1].nodes


def _owner(nodes: Nodes) -> Nodes:
    return _owner(nodes.base) if isinstance(nodes.base, np.ndarray) else nodes


def _seal(*arrays: Nodes) -> None:
    """Refuse later changes to these and to their views, since NumPy's may or may not be one."""
    for nodes in arrays:
        _owner(nodes).flags.writeable = False


def _is_truth(array: Symbols) -> bool:
    return array.dtype.kind == "b"


def _truth(array: Symbols) -> Symbols:
    return Symbols(array.graph, array.nodes, np.dtype(bool))


def _primitive(operation: int) -> Callable[..., Symbols]:
    of_whole_numbers = np.dtype(int if operation in _KEEPING_WHOLE else float)

    def apply(*operands: Any) -> Symbols:
        arrays = [part for part in operands if isinstance(part, Symbols)]
        first, floats = arrays[0], [part.dtype for part in arrays if part.dtype.kind == "f"]
        nodes = first.graph.apply(operation, *[first.lift(part).nodes for part in operands])
        return Symbols(first.graph, nodes, max(floats, default=of_whole_numbers))

    return apply


_add, _multiply, _maximum, _where_less = map(_primitive, (ADD, MULTIPLY, op.MAXIMUM, op.WHERE_LESS))


def _less(a: Symbols, b: Symbols) -> Symbols:
    return _truth(_where_less(a, b, 1, 0))


def _at_most(a: Symbols, b: Symbols) -> Symbols:
    greater = _maximum(a, b)
    is_number = _where_less(greater, math.inf, 1, _where_less(0, greater, 1, 0))
    return _truth(_where_less(b, a, 0, is_number))


def _power(base: Any, exponent: Any) -> Any:
    """For one fixed exponent."""
    if not abs(exponent := float(np.asarray(exponent).reshape(()))) <= _LARGEST_EXPONENT:
        raise ValueError("such a power would lose digits")
    if exponent == 0:
        return _full_like(base, 1)
    if exponent < 0:
        return 1 / _power(base if exponent.is_integer() else base + 0.0, -exponent)  # not −0
    if exponent in (0.5, 1):
        return +base if exponent == 1 else np.sqrt(base)
    if not exponent.is_integer():
        return np.exp(exponent * np.log(base))
    square = _power(base * base, exponent // 2)
    return square * base if exponent % 2 else square


def _log1p(a: Symbols) -> Any:
    rounded = 1 + a
    return np.log(rounded) + _where_less(abs(a), 1, (a - (rounded - 1)) / rounded, 0)


def _logaddexp(a: Symbols, b: Symbols) -> Any:
    gap = abs(a - b)  # which is NaN for equal infinities
    return _maximum(a, b) + _log1p(np.exp(-_where_less(0, gap, gap, 0)))


def _expm1(a: Symbols) -> Symbols:
    half = np.tanh(0.5 * a)
    return _where_less(a, 1, 2 * half / (1 - half), np.exp(a) - 1)


def _fold(operation: int, array: Symbols, axis: Any = None, *, keepdims: bool = False) -> Symbols:
    axes = tuple(np.atleast_1d(range(array.ndim) if axis is None else axis).tolist())
    nodes = np.moveaxis(array.nodes, axes, range(-len(axes), 0))
    nodes = nodes.reshape(*nodes.shape[: array.ndim - len(axes)], -1)
    array.graph.count(nodes, 1 / 32)  # as if by BLAS
    nodes = array.graph.apply(operation, nodes, along_last=True)
    dtype = array.dtype if array.dtype.kind == "f" or operation == op.MAXIMUM else np.dtype(int)
    return Symbols(array.graph, np.expand_dims(nodes, axes) if keepdims else nodes, dtype)


def _mean(array: Symbols, axis: Any = None, *, keepdims: bool = False) -> Any:
    summed = _fold(ADD, array, axis, keepdims=keepdims)
    return summed / (array.size // summed.size)


def _matmul(a: Symbols, b: Symbols) -> Symbols:
    if a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError("the shapes do not match")
    if b.ndim > 1:
        a, b = (
            (a, b.swapaxes(-1, -2))
            if a.ndim == 1
            else (a[..., None, :], b.swapaxes(-1, -2)[..., None, :, :])
        )
    return _fold(ADD, _multiply(a, b), -1)


def _dot(a: Symbols, b: Symbols) -> Any:
    if b.ndim > 2:
        raise TypeError("this is not a matrix product")
    return a @ b


def _einsum(subscripts: str, *operands: Symbols, optimize: Any = False) -> Symbols:
    """With the result's axes named after an arrow."""
    if all(map(_is_truth, operands)):
        raise TypeError("this would not count them")
    given, wanted = subscripts.replace(" ", "").split("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    terms, most = given.split(","), 0
    for index, (term, operand) in enumerate(zip(terms, operands, strict=True)):
        if "..." in term:
            count = operand.ndim + 3 - len(term)
            terms[index], most = term.replace("...", spare[:count][::-1]), max(most, count)
    wanted = wanted.replace("...", spare[:most][::-1])
    order = [*wanted, *sorted(set("".join(terms)) - set(wanted))]
    factors = []
    for term, operand in zip(terms, operands[0].promoted(operands), strict=True):
        nodes = np.einsum(f"{term}->{''.join(c for c in order if c in term)}", operand.nodes)
        factors.append(
            operand._like(nodes)[tuple(slice(None) if c in term else None for c in order)]
        )
    result = _fold(ADD, functools.reduce(_multiply, factors), range(len(wanted), len(order)))
    if len(operands) == 1:  # of which NumPy may give a view
        _seal(operands[0].nodes, result.nodes)
    return result


def _full_like(array: Symbols, value: Any, dtype: Any = None, *, shape: Any = None) -> Symbols:
    full = Symbols(
        array.graph, np.zeros(shape or array.shape, np.intp), np.dtype(dtype or array.dtype)
    )
    full[...] = value
    return full


def _where(condition: Symbols, then: Any, otherwise: Any) -> Symbols:
    branches = condition.promoted([then, otherwise])
    chosen = _where_less(0, condition if _is_truth(condition) else condition != 0, *branches)
    return _truth(chosen) if all(map(_is_truth, branches)) else chosen


def _clip(array: Symbols, low: Any, high: Any) -> Any:
    raised = +array if low is None else np.maximum(array, low)
    return raised if high is None else np.minimum(raised, high)


_LIBRARIES = "numpy", "scipy.special"  # whose ufuncs have these names
_ON_NUMBERS: dict[str, Callable[..., Symbols]] = {
    "add": _add,
    "subtract": lambda a, b: _add(a, _multiply(b, -1)),
    "multiply": _multiply,
    "divide": _primitive(op.DIVIDE),
    "matmul": _matmul,
    "positive": lambda a: a.copy(),
    "negative": lambda a: a * -1,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "sqrt": _primitive(op.ROOT),
    "absolute": _primitive(op.ABSOLUTE),
    "sign": lambda a: _where_less(0, a, 1, _where_less(a, 0, -1, abs(a))),
    "maximum": _maximum,
    "minimum": lambda a, b: -_maximum(_multiply(a, -1), _multiply(b, -1)),
    "exp": _primitive(op.EXP),
    "expm1": _expm1,
    "log": _primitive(op.LOG),
    "log1p": _log1p,
    "logaddexp": _logaddexp,
    "sin": _primitive(op.SIN),
    "cos": _primitive(op.COS),
    "tanh": _primitive(op.TANH),
    "cosh": lambda a: (half := np.exp(0.5 * abs(a))) * (0.5 * half) + 0.5 / half / half,
    "erf": _primitive(op.ERF),
    "expit": lambda a: 1 / (1 + np.exp(-a)),
    "less": _less,
    "greater": lambda a, b: _less(b, a),
    "less_equal": _at_most,
    "greater_equal": lambda a, b: _at_most(b, a),
    "equal": lambda a, b: (a <= b) & (b <= a),
    "not_equal": lambda a, b: ~(a == b),
}
_ON_TRUTHS: dict[str, Callable[..., Symbols]] = {
    **dict.fromkeys(["logical_and", "bitwise_and", "multiply"], _multiply),
    **dict.fromkeys(["logical_or", "bitwise_or", "add"], _maximum),
    **dict.fromkeys(["logical_not", "invert"], lambda a: 1 - a),
}
_JOINING = {"concatenate", "stack", "hstack", "dstack", "column_stack"}
_MOVING = {
    *("reshape", "transpose", "swapaxes", "moveaxis", "squeeze", "expand_dims", "broadcast_to"),
    *("repeat", "tile", "split", "copy", "atleast_1d", "atleast_2d", "atleast_3d"),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sum": functools.partial(_fold, ADD),
    "prod": functools.partial(_fold, MULTIPLY),
    "max": functools.partial(_fold, op.MAXIMUM),
    "min": lambda a, *given, **named: -np.max(-a, *given, **named),
    "mean": _mean,
    "norm": lambda a, *, axis, keepdims=False: np.sqrt((a * a).sum(axis, keepdims=keepdims)),
    "dot": _dot,
    "outer": lambda a, b: a.copy().reshape(-1, 1) * b.copy().ravel(),
    "einsum": _einsum,
    "where": _where,
    "clip": _clip,
    "full_like": _full_like,
    "zeros_like": lambda a, *given, **named: _full_like(a, 0, *given, **named),
    "empty_like": lambda a, *given, **named: _full_like(a, math.nan, *given, **named),
    "ones_like": lambda a, *given, **named: _full_like(a, 1, *given, **named),
}
