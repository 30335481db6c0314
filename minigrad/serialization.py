"""`save` and `load`, on safetensors files. docs/file-format.md describes what is in them."""

from __future__ import annotations

import json
import math
import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from io import TextIOBase
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.numpy

from ._tensor import Tensor
from .core import dtypes
from .core.cuda import device_count
from .core.devices import Device, device
from .core.size import Size
from .nn import Parameter
from .ops.create import upload

VERSION = 1  # every earlier version must stay readable
MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit
MAX_DEPTH = 100
MAX_VALUES = 2_000_000

File = str | os.PathLike[str] | IO[bytes]
MapLocation = Device | Mapping[str, Device] | Callable[[Tensor, str], Tensor | None]

_TENSOR_CODES = ("BOOL", "U8", "I32", "I64", "F32", "F64")
_TOO_MUCH_TEXT = f"cannot save more than {MAX_HEADER_BYTES:,} bytes of names, numbers and text. Put data in tensors."
_DTYPES = {each.name: each for each in dtypes.DTYPES.values()}


def save(obj: Any, f: File) -> None:
    """Write a state dict, or any nest of dicts, lists, tuples, tensors, numbers and strings, to a file.

    A flat state dict becomes a plain safetensors file, which PyTorch users can load. Given a path, a save
    that fails or is killed leaves the old file whole.

    >>> import io
    >>> file = io.BytesIO()
    >>> minigrad.save({"epoch": 3, "weight": minigrad.ones(2)}, file)
    >>> minigrad.load(io.BytesIO(file.getvalue()))
    {'epoch': 3, 'weight': tensor([1., 1.])}
    """
    if not isinstance(f, (str, os.PathLike)) and not hasattr(f, "write"):
        raise TypeError(f"save takes the object first, then a path or a binary file, not {type(f).__name__}")
    content = _Packer().pack(obj)
    if isinstance(f, (str, os.PathLike)):
        _replace(Path(f), content)
    else:
        f.write(content)


def load(f: File, map_location: MapLocation = None, *, weights_only: bool | None = None) -> Any:
    """Read what `save` wrote, or any safetensors file as a dict of tensors.

    Tensors return to the device they were saved from, or to the CPU if there is no GPU. `map_location`
    overrides that: a device, a dict such as {"cuda:0": "cpu"}, or a function of (CPU tensor, saved device).
    Nothing is ever unpickled, so every `weights_only` gives the same safe result.
    """
    if isinstance(f, (str, os.PathLike)):
        with open(f, "rb") as file:
            return load(file, map_location)
    if not hasattr(f, "read") or isinstance(f, TextIOBase):
        raise TypeError(f"load takes a path or a file opened with mode 'rb', not {type(f).__name__}")
    if not (map_location is None or callable(map_location) or isinstance(map_location, Mapping)):
        map_location = device(map_location)
    label = str(getattr(f, "name", "the file"))
    try:
        metadata, arrays = _read(f)
        notes = json.loads(metadata.get("minigrad.tensors", "{}"))
        return _Unpacker(arrays, notes, map_location).unpack(metadata.get("minigrad.tree"))
    except _Unreadable as error:
        raise RuntimeError(f"cannot load {label}: {error}") from None
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise RuntimeError(f"cannot load {label}: it is damaged ({error!r:.200}). Copy or save it again.") from error


# Writing


def _replace(path: Path, content: bytes) -> None:
    """Write a new file beside the old one, and only then give it the old one's name."""
    if path.exists() and not path.is_file():  # a folder, a pipe or a device must not be replaced
        path.write_bytes(content)
        return
    path = path.resolve()  # a link stays a link
    if not path.parent.is_dir():
        raise RuntimeError(f"Parent directory {path.parent} does not exist. Create it first.")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"{path} is read-only. Save under another name.")
    draft = path.with_name(f".minigrad-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_name(key: Any) -> bool:
    return isinstance(key, str) and key.isprintable() and key != "__metadata__"


class _Packer:
    """Splits an object into named arrays, notes on those that were tensors, and a tree of JSON for the rest."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.notes: dict[str, dict[str, Any]] = {}
        self.first_name: dict[Any, str] = {}  # of each run of elements in memory
        self.values = self.characters = 0

    def pack(self, obj: Any) -> bytes:
        metadata = {"format": "pt", "minigrad.version": str(VERSION)}
        if isinstance(obj, Mapping) and all(_is_name(key) and isinstance(value, Tensor) for key, value in obj.items()):
            for name, tensor in obj.items():
                first = self.add(name, tensor)
                self.arrays[name] = self.arrays[first]  # other readers need every name, tied or not
        else:
            metadata["minigrad.tree"] = json.dumps(self.encode(obj, ()))
        metadata["minigrad.tensors"] = json.dumps(self.notes)
        try:
            return safetensors.numpy.save(self.arrays, metadata)
        except safetensors.SafetensorError as error:
            raise ValueError(_TOO_MUCH_TEXT) from error

    def add(self, name: str, tensor: Tensor) -> str:
        """Note a tensor, and return the name under which its elements are stored."""
        note = {"device": str(tensor.device), "requires_grad": tensor.requires_grad, "parameter": tensor._is_parameter}
        place = (note["device"], tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype)
        first = self.first_name.setdefault(place, name) if tensor.numel() else name
        self.notes[name] = note if first == name else note | {"tied": first}
        if first == name:  # safetensors ignores strides
            self.arrays[name] = np.asarray(tensor._memory.backend.to_host(tensor._data), order="C")
        return first

    def new_name(self, path: tuple[Any, ...]) -> str:
        name = "/".join(ascii(key).strip("'") for key in path)[:200] or "value"
        while name in self.notes or name in self.arrays or not _is_name(name):
            name += f"#{len(self.notes) + len(self.arrays)}"
        return name

    def encode(self, value: Any, path: tuple[Any, ...]) -> Any:
        """JSON's own values stand for themselves. Any other becomes {tag: content}."""
        if isinstance(value, (np.bool_, np.integer, np.floating)):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if isinstance(value, str):
            self.characters += len(value)
            if self.characters > MAX_HEADER_BYTES:
                raise ValueError(_TOO_MUCH_TEXT)
        if value is None or isinstance(value, (int, float, str)):
            return value
        if isinstance(value, Tensor):
            self.add(name := self.new_name(path), value)
            return {"tensor": name}
        if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.itemsize <= 8:
            self.arrays[name := self.new_name(path)] = np.asarray(value, order="C")
            return {"array": name}
        if isinstance(value, dtypes.dtype):
            return {"dtype": value.name}
        if isinstance(value, device):
            return {"device": str(value)}
        if not isinstance(value, (Mapping, list, tuple)):
            place = "obj" + "".join(f"[{key!r}]" for key in path)
            has_state = hasattr(value, "state_dict")
            way = "Save its .state_dict()." if has_state else "Convert it to tensors, numbers, strings, lists or dicts."
            raise TypeError(f"cannot save {place}, of type {type(value).__name__}: save never pickles. {way}")
        self.values += len(value)
        if len(path) >= MAX_DEPTH:
            raise ValueError(f"cannot save an object that contains itself, or is nested more than {MAX_DEPTH} deep")
        if self.values > MAX_VALUES:
            raise ValueError(f"cannot save more than {MAX_VALUES:,} separate values. Put long lists in tensors.")
        if isinstance(value, Mapping):
            return {"dict": [[self.encode(part, (*path, pair[0])) for part in pair] for pair in value.items()]}
        items = [self.encode(item, (*path, position)) for position, item in enumerate(value)]
        return items if isinstance(value, list) else {"size" if isinstance(value, Size) else "tuple": items}


# Reading


class _Unreadable(Exception):
    """Says why a file cannot be loaded, and the way out."""


def _read(file: IO[bytes]) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    """A file's metadata and arrays. The header is judged before the rest is read."""
    start = file.read(9)
    if start[8:] != b"{":
        raise _Unreadable(_what_else(start))
    length = int.from_bytes(start[:8], "little")
    if not 0 < length <= MAX_HEADER_BYTES:
        raise _Unreadable(
            f"it claims a header of {length:,} bytes, and a safetensors file has 1 to {MAX_HEADER_BYTES:,}."
        )
    head = start + _exactly(file, length - 1)
    entries = json.loads(head[8:])
    metadata = entries.pop("__metadata__", None) or {}
    if (version := int(metadata.get("minigrad.version", VERSION))) > VERSION:
        raise _Unreadable(f"it is in format {version}, and this minigrad reads up to {VERSION}. Upgrade minigrad.")
    for name, entry in entries.items():
        if entry["dtype"] not in _TENSOR_CODES and "minigrad.tree" not in metadata:
            raise _Unreadable(
                f"{name!r} has the dtype {entry['dtype']}, and minigrad has only {', '.join(_DTYPES)}. "
                "Convert it in PyTorch, with .float() or .long(), and save it again."
            )
    names = sorted(entries, key=lambda name: entries[name]["data_offsets"])
    arrays = safetensors.numpy.load(head + _exactly(file, entries[names[-1]]["data_offsets"][1] if names else 0))
    return metadata, {name: arrays[name] for name in names}


def _exactly(file: IO[bytes], count: int) -> bytes:
    pieces = []
    while count > 0:  # by pieces, so that a false count cannot claim memory
        pieces.append(file.read(min(count, 2**26)))
        if not pieces[-1]:
            raise _Unreadable(f"it is truncated: at least {count:,} bytes are missing. Copy or save it again.")
        count -= len(pieces[-1])
    return b"".join(pieces)


def _what_else(start: bytes) -> str:
    if len(start) < 9:
        return "it is empty or truncated. Copy or save it again; if it is an open file, seek(0) first."
    if start.startswith((b"PK\x03\x04", b"\x80")):
        return (
            "it is a zip or a pickle, as torch.save writes, and unpickling can run any code. Convert it where PyTorch "
            "is installed: safetensors.torch.save_file(torch.load(path, weights_only=True), 'weights.safetensors')"
        )
    return f"it is no safetensors file: it begins with {start!r}. If it was downloaded, download it again."


class _Unpacker:
    """Undoes `_Packer`."""

    def __init__(self, arrays: dict[str, np.ndarray], notes: dict[str, Any], map_location: MapLocation) -> None:
        self.arrays, self.notes, self.map_location = arrays, notes, map_location
        self.tensors: dict[str, Tensor] = {}

    def unpack(self, tree: str | None) -> Any:
        if tree is not None:
            return self.decode(json.loads(tree), 0)
        # The notes give the order. Another program may have added or removed tensors since.
        return {name: self.tensor(name) for name in self.notes | self.arrays if name in self.arrays}

    def tensor(self, name: str) -> Tensor:
        note = dict(self.notes.get(name, {}))
        first = note.pop("tied", None)
        if first in self.tensors and (name not in self.arrays or _identical(self.arrays[name], self.arrays[first])):
            if note == self.notes[first]:
                return self.tensors[first]
            tensor = self.tensors[first].detach()
        else:
            dtypes.supported(self.arrays[name].dtype)
            tensor = self.placed(upload(self.arrays[name], "cpu"), note.get("device", "cpu"))
        requires_grad = note.get("requires_grad", False)
        tensor = Parameter(tensor, requires_grad) if note.get("parameter") else tensor.requires_grad_(requires_grad)
        self.tensors[name] = tensor
        return tensor

    def placed(self, tensor: Tensor, saved: str) -> Tensor:
        wanted: Any = self.map_location
        if callable(wanted):
            try:
                wanted = wanted(tensor, saved)
            except Exception as error:  # the file is not to blame
                raise RuntimeError(f"map_location(tensor, {saved!r}) failed: {error}") from error
        elif isinstance(wanted, Mapping):
            wanted = wanted.get(saved)
        if wanted is None:
            wanted = "cuda" if saved != "cpu" and device_count() else "cpu"
        return wanted if isinstance(wanted, Tensor) else tensor.to(device=wanted)

    def decode(self, node: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise _Unreadable(f"it is nested more than {MAX_DEPTH} deep, which save never writes.")
        match node:
            case list():
                return [self.decode(item, depth + 1) for item in node]
            case {"tuple": items}:
                return tuple(self.decode(items, depth))
            case {"size": items}:
                return Size(items)
            case {"dict": pairs}:
                return dict(self.decode(pair, depth) for pair in pairs)
            case {"float": text}:
                return float(text)
            case {"tensor": name}:
                return self.tensor(name)
            case {"array": name}:
                return self.arrays[name]
            case {"dtype": name}:
                return _DTYPES[name]
            case {"device": name}:
                return device(name)
            case dict():
                raise ValueError(f"unknown tag {list(node)}")
        return node


def _identical(first: np.ndarray, second: np.ndarray) -> bool:
    return first.dtype == second.dtype and np.array_equal(first, second, equal_nan=True)
