"""Arrays that compute as usual, and write down each operation as a line of code.

They stand where tensors keep their arrays. So kernels, backward rules and optimizers are traced
as they are, and the compiler needs to know no op.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

import numpy as np

from ..core.backend import CPU, Array, Backend
from ..core.primitive import Kernels
from .errors import CompileError, reads_value, shape_from_data
from .program import UNKNOWN, Instruction, Program, Value

_OPERATORS = {
    "add": ("+", "add"), "sub": ("-", "subtract"), "mul": ("*", "multiply"), "truediv": ("/", "divide"),
    "matmul": ("@", "matmul"), "floordiv": ("//", None), "mod": ("%", None), "pow": ("**", None),
    "and": ("&", None), "or": ("|", None), "xor": ("^", None),
}  # fmt: skip
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_WRITE_FIRST_ARGUMENT = {"at", "add_at", "assign_at", "copyto", "put", "put_along_axis", "putmask", "fill"}
_HAVE_EFFECTS = {"check_range", "draw", "linear_algebra"}
_ONLY_LOOK = {"address", "check_writable", "may_share_memory", "result_type", "finfo", "iinfo"}
_SHAPE_FROM_DATA = {"nonzero", "flatnonzero", "argwhere", "unique"}


class Recorder:
    """Collects the instructions of one program."""

    def __init__(self, name: str) -> None:
        self.program = Program(name)
        self.part, self.hint, self.closed = "forward", "t", False
        self.constants: dict[Any, Value] = {}
        self.backups: dict[Value, tuple[Array, Array]] = {}  # to undo writes to the inputs
        self.input_arrays: dict[Value, Array] = {}
        self.written: set[Value] = set()
        self.backends: dict[Backend, RecordingBackend] = {}

    def stand_in_for(self, backend: Backend) -> Any:
        if backend not in self.backends:
            self.backends[backend] = RecordingBackend(backend, self)
        return self.backends[backend]

    def traced(self, actual: Any, hint: str, backend: Backend = CPU, **traits: Any) -> Traced:
        value = Value(hint, backend=backend, **traits)
        if hasattr(actual, "strides"):
            value.shape, value.strides = actual.shape, actual.strides
            value.dtype, value.size = actual.dtype, actual.size
            value.backend = CPU if isinstance(actual, (np.ndarray, np.generic)) else backend
        return Traced(actual, value, self)

    def input(self, array: Array, hint: str, backend: Backend) -> Traced:
        traced = self.traced(array, hint, backend, is_input=True)
        self.input_arrays[traced.value] = array
        return traced

    def constant(self, actual: Any, hint: str = "constant") -> Value:
        is_number = type(actual) in (int, float, bool)
        key = repr(actual) if is_number else id(actual)
        if key not in self.constants:
            self.constants[key] = value = self.traced(actual, hint, known=actual, is_constant=True).value
            if is_number:
                value.literal = repr(actual).replace("inf", "np.inf").replace("nan", "np.nan")
        return self.constants[key]

    def text(self, argument: Any, found: list[Any]) -> str:
        """The template for one argument. The Traced and constants in it are added to `found`."""
        kind = type(argument)
        if kind is not Traced:
            if isinstance(argument, (tuple, list)):
                items = ", ".join([self.text(item, found) for item in argument])
                return f"[{items}]" if kind is list else f"({items},)" if len(argument) == 1 else f"({items})"
            if kind is slice:
                return f"slice({argument.start}, {argument.stop}, {argument.step})"
            if argument is ...:
                return "..."
            if argument is None or kind is str:
                return repr(argument).replace("{", "{{").replace("}", "}}")
            if isinstance(argument, np.dtype) or (kind is type and issubclass(argument, np.generic)):
                return f"np.{np.dtype(argument).name}"
            if kind is type and argument.__module__ == "builtins":
                return argument.__name__
        found.append(argument)
        return f"{{{len(found) - 1}}}"

    def subscript(self, key: Any, found: list[Any]) -> str:
        parts = []
        for entry in key if isinstance(key, tuple) else (key,):
            if type(entry) is Traced and entry.dtype.kind == "b":
                raise shape_from_data()
            if isinstance(entry, slice):
                ends = ["" if end is None else str(end) for end in (entry.start, entry.stop, entry.step)]
                parts.append(":".join(ends if ends[2] else ends[:2]))
            else:
                parts.append(self.text(entry, found))
        return ", ".join(parts) or "()"

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any], found: list[Any]) -> str:
        texts = [self.text(arg, found) for arg in args]
        return ", ".join(texts + [f"{key}={self.text(arg, found)}" for key, arg in kwargs.items()])

    def record(self, template: str, found: list[Any], run: Callable[[], Any], writes: Any = None, **traits: Any) -> Any:
        """Do one operation, write it down, and return its result as Traced."""
        if self.closed:
            raise CompileError("this tensor was made while compile traced a function, and kept. Return it instead.")
        inputs = [each.value if type(each) is Traced else self.constant(each) for each in found]
        instruction = Instruction(template, inputs, [], self.part, **traits)
        if writes is not None:
            instruction.writes = writes.value if type(writes) is Traced else self.constant(writes)
            self._before_write(instruction.writes.root)
        actual = run()
        if writes is not None or actual is None:
            self.program.instructions.append(instruction)
            return writes

        instruction.unpacks = isinstance(actual, (tuple, list))
        arrays = [each for each in found if type(each) is Traced and each.value.shape is not None]
        backend = next((each.value.backend for each in arrays if each.value.backend is not CPU), None)
        known = not instruction.has_effect and all(self.is_known(value) for value in inputs)
        results = []
        for item in actual if instruction.unpacks else [actual]:
            result = self.traced(item, self.hint, backend or self._gpu(), known=item if known else UNKNOWN)
            if not instruction.elementwise and result.value.shape is not None:
                for each in arrays:
                    if each.actual is item and not instruction.unpacks:  # as after asarray: nothing happened
                        return each
                    xp = each.value.backend
                    if (
                        xp is result.value.backend
                        and not isinstance(item, np.generic)
                        and xp.may_share_memory(each.actual, item)
                    ):
                        result.value.base = each.value.root
            results.append(result)
        instruction.results = [result.value for result in results]
        self.program.instructions.append(instruction)
        return tuple(results) if instruction.unpacks else results[0]

    def call(self, name: str, function: Any, prefix: list[Any], /, *args: Any, **kwargs: Any) -> Any:
        """Record `name(*args)`. `prefix` holds any object that the name refers to as {0}."""
        short = name.rpartition(".")[2]
        if short in _ONLY_LOOK:
            return function(*actual_of(args), **kwargs)
        if short in _SHAPE_FROM_DATA:
            raise shape_from_data()
        found = list(prefix)
        template = f"{name}({self.arguments(args, kwargs, found)})"
        is_ufunc = type(function).__name__ == "ufunc"
        writes = kwargs.get("out", args[function.nin] if is_ufunc and len(args) > function.nin else None)
        if short in _WRITE_FIRST_ARGUMENT:
            writes = prefix[0] if short == "fill" else args[0]
        with_out = None
        if is_ufunc and writes is None:
            with_out = template[:-1] + ", out={out})"
        elif short == "empty":
            with_out = "{out}"
        return self.record(
            template,
            found,
            lambda: function(*actual_of(args), **{key: actual_of(arg) for key, arg in kwargs.items()}),
            writes,
            has_effect=short in _HAVE_EFFECTS,
            with_out=with_out,
            elementwise=is_ufunc and short != "matmul",
        )

    def is_known(self, value: Value) -> bool:
        return value.known is not UNKNOWN and value.root not in self.written

    def undo_writes(self) -> None:
        for array, before in reversed(self.backups.values()):
            array[...] = before

    def _before_write(self, root: Value) -> None:
        self.written.add(root)
        if root in self.input_arrays and root not in self.backups:
            self.backups[root] = self.input_arrays[root], self.input_arrays[root].copy()

    def _gpu(self) -> Backend:
        """The backend of any array that is not NumPy's."""
        return next((backend for backend in self.backends if backend is not CPU), CPU)


def actual_of(argument: Any) -> Any:
    kind = type(argument)
    if kind is Traced:
        return argument.actual
    return kind([actual_of(item) for item in argument]) if kind is tuple or kind is list else argument


def _is_printing() -> bool:
    """print(tensor) may read values, since nothing can depend on them."""
    return any(sys._getframe(depth).f_code.co_name in ("tensor_repr", "__format__") for depth in (2, 3))


def _operator(name: str, symbol: str, ufunc: str | None, reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")

    def method(self: Traced, other: Any) -> Any:
        left, right = (other, self) if reflected else (self, other)
        module = "np" if self.value.backend is CPU else "cp"
        return self.recorder.record(
            "({0}) ** {1}" if name == "pow" and reflected else f"{{0}} {symbol} {{1}}",
            [left, right],
            lambda: function(actual_of(left), actual_of(right)),
            with_out=ufunc and f"{module}.{ufunc}({{0}}, {{1}}, out={{out}})",
            elementwise=name != "matmul",
            is_operator=True,
        )

    return method


def _in_place(name: str, symbol: str) -> Callable[..., Any]:
    function = getattr(operator, f"__i{name}__")

    def method(self: Traced, other: Any) -> Any:
        if not hasattr(self.actual, f"__i{name}__"):
            return NotImplemented  # a number is replaced, not changed
        return self.recorder.record(
            f"{{0}} {symbol}= {{1}}", [self, other], lambda: function(self.actual, actual_of(other)), self
        )

    return method


class Traced:
    """An array or a number, together with the variable that stands for it."""

    __slots__ = ("actual", "value", "recorder")
    __hash__ = object.__hash__

    def __init__(self, actual: Any, value: Value, recorder: Recorder) -> None:
        self.actual, self.value, self.recorder = actual, value, recorder

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.actual)  # so that isinstance tells arrays from scalars, as it does outside a trace

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("item", "tolist", "tobytes", "get"):
            return getattr(self._readable(), name)
        found = getattr(self.actual, name)
        if name in ("T", "mT"):
            return self.recorder.record(f"{{0}}.{name}", [self], lambda: found)
        return functools.partial(self.recorder.call, f"{{0}}.{name}", found, [self]) if callable(found) else found

    def _readable(self) -> Any:
        if not (self.recorder.is_known(self.value) or _is_printing()):
            raise reads_value()
        return self.actual

    def __bool__(self) -> bool:
        return bool(self._readable())

    def __int__(self) -> int:
        return int(self._readable())

    def __float__(self) -> float:
        return float(self._readable())

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self._readable(), dtype)

    def __len__(self) -> int:
        return len(self.actual)

    def __getitem__(self, key: Any) -> Any:
        found: list[Any] = [self]
        template = f"{{0}}[{self.recorder.subscript(key, found)}]"
        return self.recorder.record(template, found, lambda: self.actual[actual_of(key)])

    def __setitem__(self, key: Any, new: Any) -> None:
        found = [self, new]
        template = f"{{0}}[{self.recorder.subscript(key, found)}] = {{1}}"
        self.recorder.record(template, found, lambda: self.actual.__setitem__(actual_of(key), actual_of(new)), self)

    def __neg__(self) -> Any:
        return self.recorder.record("-{0}", [self], lambda: -self.actual, elementwise=True, is_operator=True)

    def __invert__(self) -> Any:
        return self.recorder.record("~{0}", [self], lambda: ~self.actual, elementwise=True, is_operator=True)

    def __abs__(self) -> Any:
        return self.recorder.record("abs({0})", [self], lambda: abs(self.actual), elementwise=True)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:
            (kwargs["out"],) = kwargs["out"]
        if method == "__call__":
            return self.recorder.call(f"np.{ufunc.__name__}", ufunc, [], *args, **kwargs)
        return self.recorder.call(f"np.{ufunc.__name__}.{method}", getattr(ufunc, method), [], *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = f"{function.__module__.replace('numpy', 'np', 1)}.{function.__name__}"
        return self.recorder.call(name, function, [], *args, **kwargs)


for _name, (_symbol, _ufunc) in _OPERATORS.items():
    setattr(Traced, f"__{_name}__", _operator(_name, _symbol, _ufunc))
    setattr(Traced, f"__r{_name}__", _operator(_name, _symbol, _ufunc, reflected=True))
    setattr(Traced, f"__i{_name}__", _in_place(_name, _symbol))
for _name, _symbol in _COMPARISONS.items():
    setattr(Traced, f"__{_name}__", _operator(_name, _symbol, None))


class _Recorded:
    """A function or submodule of the array library, whose calls are recorded."""

    def __init__(self, recorder: Recorder, name: str, actual: Any) -> None:
        self._recorder, self._name, self._actual = recorder, name, actual

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._actual, name)
        if isinstance(found, ModuleType) or (callable(found) and not isinstance(found, type)):
            return _Recorded(self._recorder, f"{self._name}.{name}", found)
        return found

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._recorder.call(self._name, self._actual, [], *args, **kwargs)


class RecordingBackend:
    """Stands in for a backend during a trace."""

    # On the CPU, a backend's other methods are a line or two of NumPy, and are traced through.
    _OPAQUE = {"expand", "as_strided", "special", "from_number"} | _HAVE_EFFECTS | _ONLY_LOOK

    def __init__(self, real: Backend, recorder: Recorder) -> None:
        self.real, self.recorder, self.device_name = real, recorder, real.device_name
        self.module = _Recorded(recorder, "np" if real is CPU else "cp", real.module)
        self.kernels = Kernels(self)  # type: ignore[arg-type]
        self.kernels.move = self._move  # type: ignore[attr-defined]
        recorder.constant(real, real.device_name.partition(":")[0])

    def __getattr__(self, name: str) -> Any:
        method = getattr(type(self.real), name, None)
        if method is None:
            return getattr(self.module, name)
        if not callable(method):
            return method
        if self.real is CPU and name not in self._OPAQUE:
            return MethodType(method, self)
        return self._opaque(name)

    def _opaque(self, name: str) -> Callable[..., Any]:
        return functools.partial(self.recorder.call, f"{{0}}.{name}", getattr(self.real, name), [self.real])

    def surely_within(self, index: Any, low: int, high: int) -> bool:
        return False  # a replay will have other indices

    def from_host(self, array: np.ndarray) -> Any:
        uploaded = self.real.from_host(array)
        value = self.recorder.constant(uploaded)
        value.backend = self.real
        return Traced(uploaded, value, self.recorder).copy()  # a replay may write to it

    def to_host(self, array: Any) -> np.ndarray:
        return self.real.to_host(array._readable() if type(array) is Traced else array)

    def _move(self, array: Traced, target: RecordingBackend) -> Traced:
        return target._opaque("from_host")(self._opaque("to_host")(array))
