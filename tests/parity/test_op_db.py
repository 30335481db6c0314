"""PyTorch's own operator samples, run through both libraries.

Each operator that minigrad has is tried in every form and dtype, on the standard samples, the wider reference
inputs, non-contiguous copies of both, and the inputs that must be refused. A seeded choice of those runs by
default; MINIGRAD_FULL_PARITY=1 runs them all.
"""

import contextlib
import copy
import functools
import itertools
import operator
import os
import random
import re

import numpy as np
import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

import minigrad

FULL = bool(os.environ.get("MINIGRAD_FULL_PARITY"))
DTYPES = {getattr(torch, name): name for name in ("float64", "float32", "int64", "int32", "uint8", "bool")}
LARGEST = 2000  # elements in one argument
RANDOM = {
    "bernoulli",
    "multinomial",
    "normal",
    "uniform",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
}
UNINITIALISED = {"empty", "empty_like", "new_empty"}
LEFT_OUT_VARIANTS = {"norm.nuc", "bmm.triton_optimized"}
LEFT_OUT_KEYWORDS = ("out", "memory_format", "layout")
LEFT_OUT_OF = {"unique": ("dim",), "histogram": ("weight",), "searchsorted": ("out_int32", "side", "sorter")}
MOST_ARGUMENTS = {"cdist": 3}
OPERATORS = {"__rdiv__": "__rtruediv__"}


class Skip(Exception):
    """The sample needs something that minigrad leaves out."""


def lookup(library, name):
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), library)


def forms_of(op):
    """The ways to call an operator, each as a function of the library and the arguments."""
    name = OPERATORS.get(op.name, op.name)
    if name in ("T", "mT"):
        return {"property": lambda T, x: getattr(x, name)}
    if name == "einsum":
        return {"function": lambda T, tensors, equation: T.einsum(equation, *tensors)}
    forms = {}
    if callable(lookup(torch, name)) and callable(lookup(minigrad, name)) and name != "where" and name[0] != "_":
        forms["function"] = lambda T, *args, **kwargs: lookup(T, name)(*args, **kwargs)
    for form, method in (("method", name), ("in place", name + "_")):
        if hasattr(torch.Tensor, method) and hasattr(minigrad.Tensor, method):
            forms[form] = functools.partial(call_method, method)
    for form, function in (("operator", op.operator_variant), ("in-place operator", op.inplace_operator_variant)):
        if forms and function and function is not operator.imatmul:
            forms[form] = lambda T, *args, function=function: function(*args)
    return forms


def call_method(name, T, input, *args, **kwargs):
    if not isinstance(input, T.Tensor):
        raise Skip
    return getattr(input, name)(*args, **kwargs)


def translate(T, value, tensors):
    """A copy of an argument in library T, with the same strides. Its tensors are added to `tensors`."""
    if isinstance(value, torch.Tensor):
        if value.dtype not in DTYPES or value.layout != torch.strided or value.is_meta or value.numel() > LARGEST:
            raise Skip
        if value.ndim > 64:
            raise Skip
        twin = copy.deepcopy(value.detach())
        if T is minigrad:
            twin = T.tensor(twin.numpy()) if twin.is_contiguous() else T.from_numpy(twin.numpy())
        tensors.append(twin)
        return twin
    if isinstance(value, torch.dtype) and value in DTYPES:
        return getattr(T, DTYPES[value])
    if isinstance(value, (complex, torch.dtype, torch.memory_format, torch.layout, torch.device)):
        raise Skip
    if isinstance(value, dict):
        return {key: translate(T, item, tensors) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return (list if isinstance(value, list) else tuple)(translate(T, item, tensors) for item in value)
    return value


def replaced(value, changes):
    if isinstance(value, dict):
        return {key: replaced(item, changes) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return type(value)(replaced(item, changes) for item in value)
    return changes.get(id(value), value)


def array(tensor):
    return tensor.detach().numpy()


def weight(T, like, seed):
    values = np.random.default_rng(seed).uniform(0.5, 1.5, (*like.shape, 2)).astype(array(like).dtype)[..., 0]
    return T.tensor(values + values.swapaxes(-1, -2) if like.ndim > 1 and like.shape[-1] == like.shape[-2] else values)


def gradients(T, outputs, inputs):
    outputs = [(output * weight(T, output, at)).sum() for at, output in enumerate(outputs) if output.requires_grad]
    if not outputs:
        return [T.zeros_like(input) for input in inputs]
    return T.autograd.grad(outputs, inputs, create_graph=True, materialize_grads=True)


def observe(T, op, form, call, arguments):
    """Yield what is to be compared, by name. It stops at an exception, which is the last thing compared."""
    tensors = []
    args, kwargs = translate(T, arguments, tensors)
    inputs = [tensor.requires_grad_() for tensor in tensors if tensor.is_floating_point() and op.supports_autograd]

    def run(*points):
        given, keywords = replaced((args, kwargs), dict(zip(map(id, inputs), points)))
        first = given[0].clone() if "place" in form and isinstance(given[0], T.Tensor) else given[0]
        result = call(T, first, *given[1:], **keywords)
        assert "place" not in form or not isinstance(first, T.Tensor) or result is first
        return list(result) if isinstance(result, (tuple, list)) else [result]

    def floats(results):
        return tuple(each for each in results if isinstance(each, T.Tensor) and each.is_floating_point())

    results = run(*inputs)
    if op.name in ("topk", "median") and not inputs:
        results = results[:1]  # which of several tied integers is chosen is unspecified
    yield "value", [array(each) if isinstance(each, T.Tensor) else each for each in results]
    outputs = [each for each in results if isinstance(each, T.Tensor) and each.numel()]
    yield "aliasing", [any(np.may_share_memory(array(y), array(x)) for x in tensors) for y in outputs]
    yield "contiguity", [each.is_contiguous() for each in outputs]
    yield "requires_grad", [each.requires_grad for each in floats(results)]
    if inputs and floats(results):
        first = gradients(T, floats(results), inputs)
        yield "gradient", list(map(array, first))
        yield "has a second derivative", [each.requires_grad for each in first]
        if inputs[0].dtype is T.float64 and all(np.isfinite(array(each)).all() for each in (*tensors, *first)):
            yield "second derivative", list(map(array, gradients(T, first, inputs)))
            points = tuple(input.detach().contiguous() for input in inputs)
            tangents = tuple(weight(T, point, at) for at, point in enumerate(points))
            yield "forward mode", list(map(array, T.func.jvp(lambda *xs: floats(run(*xs)), points, tangents)[1]))


def outcome(T, *case):
    found = {}
    try:
        for check, values in observe(T, *case):
            found[check] = values
    except Skip:
        raise
    except Exception as error:
        found["error"] = error
    return found


def mismatch(check, got, want):
    if check in ("contiguity", "has a second derivative"):  # what works in PyTorch must work here
        return want and not got
    if not isinstance(want, np.ndarray) or not isinstance(got, np.ndarray):
        return type(got) is not type(want) or (got != want and got == got)
    if (got.shape, got.dtype) != (want.shape, want.dtype) or want.dtype.kind != "f":
        return got.dtype != want.dtype or not np.array_equal(got, want)
    if check in ("second derivative", "forward mode"):  # PyTorch's formulas for these overflow sooner
        got = np.where(np.isnan(want), want, got)
    tolerance = 1e-7 if want.dtype == np.float64 else 2e-4
    scale = np.median(np.abs(want[np.isfinite(want)])) if np.isfinite(want).any() else 1
    return not np.allclose(got, want, tolerance, tolerance * max(scale, 1), equal_nan=True)


def compare(op, form, call, arguments):
    """Yield each way in which minigrad differs on one sample."""
    want, got = (outcome(T, op, form, call, arguments) for T in (torch, minigrad))
    if "value" not in want:
        refusal, ours = want["error"], got.get("error")
        if isinstance(refusal, NotImplementedError) or "not implemented for" in str(refusal):
            return  # PyTorch has no kernel for this dtype; computing the answer is fine
        if "value" in got or not isinstance(ours, type(refusal)):
            yield "refusal", ours, refusal
        return
    want.pop("error", None)  # PyTorch lacks this derivative
    for check, values in want.items():
        if check not in got:
            yield check, got.get("error"), values
            return
        if len(values) != len(got[check]):
            yield check, got[check], values
            return
        for ours, theirs in zip(got[check], values):
            if mismatch(check, ours, theirs):
                yield check, ours, theirs
                return


def samples_of(op, dtype):
    if dtype in op.supported_dtypes("cpu"):
        samples = op.reference_inputs("cpu", dtype)
        for sample in samples if FULL else itertools.islice(samples, 60):
            yield from (sample, sample.noncontiguous())
    if dtype is torch.float32 and op.error_inputs_func:
        yield from (error.sample_input for error in op.error_inputs("cpu"))


def cases_of(op, dtype):
    for sample in samples_of(op, dtype):
        args, kwargs = (sample.input, *sample.args)[: MOST_ARGUMENTS.get(op.name)], dict(sample.kwargs)
        unknown = [kwargs.pop(key, None) for key in LEFT_OUT_KEYWORDS + LEFT_OUT_OF.get(op.name, ())]
        if all(value is None or value is False for value in unknown):
            for form, call in forms_of(op).items():
                if "operator" not in form or not kwargs:
                    yield form, dtype, sample, call, (args, kwargs)


def differences(op):
    chooser = random.Random(op.full_name)
    for dtype in DTYPES if FULL else [torch.float64, chooser.choice(list(DTYPES)[1:])]:
        torch.manual_seed(0)
        cases = list(cases_of(op, dtype))
        for form, _, sample, call, arguments in cases if FULL else chooser.sample(cases, min(len(cases), 12)):
            with contextlib.suppress(Skip):
                for check, got, want in compare(op, form, call, arguments):
                    if not deliberate(op, sample, check, got):
                        yield form, dtype, sample, check, got, want


def deliberate(op, sample, check, got):
    """Whether docs/pytorch.md lists this difference."""
    if isinstance(got, Exception):
        return re.search(r"minigrad (has no|supports)|cannot be converted to uint8", str(got))
    has_nan = any(isinstance(each, torch.Tensor) and each.isnan().any() for each in sample.args)
    slope_of_nan = (op.name == "clamp" and has_nan) or (op.name == "var" and not sample.input.numel())
    return slope_of_nan and check in ("gradient", "forward mode")


OPS = [
    op
    for op in op_db
    if not op.name.startswith("nn.")
    and op.name not in RANDOM | UNINITIALISED
    and op.full_name not in LEFT_OUT_VARIANTS
    and forms_of(op)
]


def test_no_operator_has_dropped_out():
    assert len({op.name for op in OPS}) >= 200


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)
def test_agrees_with_pytorch(op):
    for form, dtype, sample, check, got, want in differences(op):
        pytest.fail(f"{check} differs for the {form} on {dtype}\n{sample.summary()}\nminigrad: {got}\nPyTorch: {want}")
