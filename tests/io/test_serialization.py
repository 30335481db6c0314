import io
import json
import math
import os
import pickle
import signal
import subprocess
import sys
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad
from minigrad import nn, serialization

STORED = Path(__file__).parent / "stored"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


def dumps(obj):
    file = io.BytesIO()
    minigrad.save(obj, file)
    return file.getvalue()


def loads(content, **options):
    return minigrad.load(io.BytesIO(content), **options)


def described(value):
    """A value in a form that compares exactly: types, order, NaN and the sign of zero included."""
    if isinstance(value, minigrad.Tensor):
        return type(value), value.dtype, value.shape, value.requires_grad, repr(value.tolist())
    if isinstance(value, dict):
        return dict, [(described(key), described(item)) for key, item in value.items()]
    if isinstance(value, (list, tuple)):
        return type(value), [described(item) for item in value]
    return type(value), repr(value)


def with_metadata(arrays, **metadata):
    return safetensors.numpy.save(arrays, {f"minigrad.{key}": value for key, value in metadata.items()})


def layouts():
    base = minigrad.arange(24.0).view(2, 3, 4)
    return {
        "whole": base,
        "transposed": base.transpose(0, 2),
        "sliced": base[:, 1:, ::2],
        "expanded": base[0, :, :1].expand(5, 3, 2),
        "windows": base.flatten().unfold(0, 3, 2),
        "element": base[1, 1, 1],
        "0-dim": base.sum(),
        "empty": base[:, :0],
        "also empty": base[:0],
        "not finite": minigrad.tensor([math.nan, -math.inf, -0.0]),
        **{str(dtype): base.to(dtype) for dtype in (minigrad.bool, minigrad.uint8, minigrad.int32, minigrad.double)},
    }


def checkpoint():
    """What stored/format-1.safetensors holds."""
    weight = nn.Parameter(minigrad.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]))
    return {
        "model": {"0.weight": weight, "tied": weight, "t": weight.detach().T, "count": minigrad.tensor(7)},
        "optimizer": {
            "state": {0: {"step": minigrad.tensor(2.0), "momentum_buffer": None}},
            "param_groups": [{"lr": 0.1, "betas": (0.9, 0.999), "amsgrad": False, "params": [0]}],
        },
        "best": [math.inf, -math.inf, math.nan, -0.0, 2**70],
        "note": 'naïve "text"\n',
        "kinds": (minigrad.Size([2, 3]), minigrad.float64, minigrad.device("cuda:0"), np.arange(3, dtype="uint16")),
    }


@pytest.mark.parametrize("nest", [lambda flat: flat, lambda flat: {"inside": [flat]}])
def test_every_layout_round_trips(nest, tmp_path):
    minigrad.save(nest(layouts()), tmp_path / "a.pt")
    assert described(minigrad.load(str(tmp_path / "a.pt"))) == described(nest(layouts()))


def test_a_flat_dict_is_a_plain_safetensors_file():
    state = layouts() | {"tied": minigrad.ones(2)}
    state["twin"] = state["tied"]
    arrays = safetensors.numpy.load(dumps(OrderedDict(state)))
    assert {name: repr(array.tolist()) for name, array in arrays.items()} == {
        name: repr(tensor.tolist()) for name, tensor in state.items()
    }


def test_a_nested_checkpoint_round_trips_and_states_its_version(tmp_path):
    minigrad.save(checkpoint(), tmp_path / "c")
    assert described(minigrad.load(tmp_path / "c", weights_only=False)) == described(checkpoint())
    with safetensors.safe_open(tmp_path / "c", "np") as file:
        assert file.metadata()["minigrad.version"] == "1"


def test_a_stored_format_1_checkpoint_still_loads():
    loaded = minigrad.load(STORED / "format-1.safetensors")
    assert described(loaded) == described(checkpoint())
    assert loaded["model"]["tied"] is loaded["model"]["0.weight"]


keys = st.sampled_from(["a", "a/a", "", "__metadata__", "tensor", "value", "a#1", "\ud800", 0, "0", None, (1, 2), 0.5])
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.just(minigrad.Size([1]))
tensors = st.lists(st.integers(0, 9), max_size=2).map(minigrad.tensor)


@settings(max_examples=150)
@given(
    st.recursive(
        leaves | tensors,
        lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(keys, inner, max_size=4),
        max_leaves=12,
    )
)
def test_any_nest_round_trips(obj):
    assert described(loads(dumps(obj))) == described(obj)


def test_numpy_numbers_come_back_as_python_numbers():
    assert described(loads(dumps([np.float32(0.5), np.int64(3), np.True_]))) == described([0.5, 3, True])


@pytest.mark.parametrize("extra", [{}, {"epoch": 1}])
def test_tied_tensors_stay_tied_and_equal_ones_stay_apart(extra):
    weight = minigrad.zeros(3, requires_grad=True)
    loaded = loads(dumps({"a": weight.detach(), "b": weight.detach(), "c": weight, "d": minigrad.zeros(3)} | extra))
    loaded["a"] += 1
    assert [loaded[name].tolist()[0] for name in "abcd"] == [1, 1, 1, 0]
    assert [loaded[name].requires_grad for name in "abcd"] == [False, False, True, False]


def test_a_nested_checkpoint_stores_tied_elements_once():
    big = minigrad.zeros(10_000)
    assert len(dumps([big] * 10)) < 2 * big.nbytes


def test_a_flat_file_edited_by_another_program_loads_as_edited(tmp_path):
    tied = minigrad.zeros(2)
    minigrad.save({"gone": minigrad.ones(1), "b": tied, "a": tied}, tmp_path / "w")
    with safetensors.safe_open(tmp_path / "w", "np") as file:
        edited = {"a": np.ones(2, "float32"), "b": file.get_tensor("b"), "new": np.ones(1, "int64")}
        content = safetensors.numpy.save(edited, file.metadata())
    assert [(name, each.tolist()) for name, each in loads(content).items()] == [
        ("b", [0, 0]), ("a", [1, 1]), ("new", [1]),
    ]  # fmt: skip


def test_loaded_tensors_are_writable_and_free_of_the_file(tmp_path):
    minigrad.save({"w": minigrad.ones(2), "s": minigrad.tensor(1.0)}, tmp_path / "w")
    loaded = minigrad.load(tmp_path / "w")
    minigrad.save({}, tmp_path / "w")
    assert [each.add_(1).tolist() for each in loaded.values()] == [[2, 2], 2]


def test_objects_follow_one_another_in_a_stream():
    stream = io.BytesIO(dumps({"w": minigrad.ones(2)}) + dumps("next"))
    assert list(minigrad.load(stream)) == ["w"]
    assert minigrad.load(stream) == "next"


@pytest.mark.parametrize("where", [None, "cpu", minigrad.device("cpu"), {"cuda:0": "cpu"}, lambda data, place: data])
def test_map_location(where):
    assert loads(dumps(minigrad.ones(1)), map_location=where, weights_only=True).device.type == "cpu"


def test_a_bad_map_location_is_not_blamed_on_the_file():
    with pytest.raises(RuntimeError, match="^map_location"):
        loads(dumps(minigrad.ones(1)), map_location=lambda: None)
    with pytest.raises(RuntimeError, match="no device 'gpu'"):
        loads(dumps(1), map_location="gpu")


# Saving safely


def deep(depth):
    obj = 0
    for level in range(depth):
        obj = [[obj], (obj,), {"key": obj}][level % 3]
    return obj


def test_nesting_up_to_the_limit_round_trips():
    assert loads(dumps(deep(serialization.MAX_DEPTH))) == deep(serialization.MAX_DEPTH)


def looped():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: {"model": nn.Linear(1, 1)}, TypeError, r"obj\['model'\], of type Linear.*state_dict\(\)"),
        (lambda: [0, {1: print}], TypeError, r"obj\[1\]\[1\].*never pickles"),
        (lambda: np.array([None]), TypeError, "ndarray"),
        (looped, ValueError, "contains itself"),
        (lambda: deep(serialization.MAX_DEPTH + 1), ValueError, "more than 100 deep"),
        (lambda: [0] * (serialization.MAX_VALUES + 1), ValueError, "Put long lists in tensors"),
        (lambda: ["x" * 10**6] * 10**5, ValueError, "100,000,000 bytes"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(make, error, message, tmp_path):
    minigrad.save("old", tmp_path / "c")
    with pytest.raises(error, match=message):
        minigrad.save(make(), tmp_path / "c")
    assert minigrad.load(tmp_path / "c") == "old"
    assert os.listdir(tmp_path) == ["c"]


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    minigrad.save("old", tmp_path / "c")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        minigrad.save("new", tmp_path / "c")
    assert minigrad.load(tmp_path / "c") == "old"
    assert os.listdir(tmp_path) == ["c"]


@posix_only
def test_a_save_killed_halfway_leaves_the_old_file(tmp_path):
    minigrad.save("old", tmp_path / "c")
    script = """
import minigrad, resource, signal, sys
save = minigrad.save
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
save(minigrad.ones(10_000), sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "c"]).returncode == -signal.SIGXFSZ
    assert minigrad.load(tmp_path / "c") == "old"


@posix_only
def test_saving_keeps_links_and_permissions(tmp_path):
    minigrad.save("old", tmp_path / "private")
    (tmp_path / "private").chmod(0o600)
    (tmp_path / "link").symlink_to("private")
    minigrad.save("new", tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert minigrad.load(tmp_path / "private") == "new"
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


def test_wrong_places(tmp_path):
    with pytest.raises(RuntimeError, match="Parent directory .*missing does not exist"):
        minigrad.save(1, tmp_path / "missing" / "c")
    with pytest.raises(OSError):
        minigrad.save(1, tmp_path)
    with pytest.raises(TypeError, match="the object first"):
        minigrad.save("c", {})
    with pytest.raises(FileNotFoundError):
        minigrad.load(tmp_path / "c")
    with pytest.raises(TypeError, match="'rb'"):
        minigrad.load(io.StringIO())


# Files that cannot be loaded


def test_a_file_cut_anywhere_is_called_truncated():
    content = dumps({"w": minigrad.ones(3), "epoch": 1})
    for length in range(len(content)):
        with pytest.raises(RuntimeError, match="truncated.*save it again"):
            loads(content[:length])


def test_a_damaged_header_gives_a_runtime_error_or_a_value():
    content, refused = dumps(checkpoint()), 0
    for place in range(0, len(content), 3):
        try:
            loads(content[:place] + b"9" + content[place + 1 :])
        except RuntimeError:
            refused += 1
    assert refused > len(content) // 6


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("archive/data.pkl", pickle.dumps(Trap()))
    for content in (pickle.dumps(Trap()), archive.getvalue()):
        with pytest.raises(RuntimeError, match="torch.save.*safetensors.torch.save_file"):
            loads(content, weights_only=False)
    assert not os.listdir(tmp_path)


def test_a_header_whose_length_looks_like_a_pickle_loads():
    header = json.dumps({"w": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}).encode().ljust(0x0280)
    assert loads(b"\x80\x02" + bytes(6) + header + b"\x07")["w"].tolist() == [7]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (safetensors.numpy.save({"w": np.ones(1, "float16")}), r"'w' has the dtype F16.*\.float\(\)"),
        (with_metadata({}, version="2"), "format 2.*Upgrade"),
        (with_metadata({}, tree="[" * 102 + "]" * 102), "nested more than 100"),
        (with_metadata({}, tree="[" * 10**5), "damaged"),
        (with_metadata({}, tree='{"tensor": "absent"}'), "damaged"),
        (with_metadata({}, tree='{"exec": "1"}'), "damaged"),
        ((2**40).to_bytes(8, "little") + b"{", "claims a header of"),
        (b"<!DOCTYPE html><p>Not found", "no safetensors file.*DOCTYPE"),
    ],
    ids=range(8),
)
def test_the_message_names_the_file_and_the_cause(content, message, tmp_path):
    (tmp_path / "weights").write_bytes(content)
    with pytest.raises(RuntimeError, match=f"cannot load .*weights: .*{message}"):
        minigrad.load(tmp_path / "weights")
