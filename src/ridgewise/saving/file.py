"""Saving and loading: one safetensors file with a JSON tree in its header, and no code in it."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ridgewise import __version__
from ridgewise.files import replacing
from ridgewise.saving import version_1
from ridgewise.saving.schema import Saved
from ridgewise.saving.tree import TreeWriter, read_tree, saveable_splitter

FORMAT = "ridgewise"
FORMAT_VERSION = 2
# For each version, the function from its tree and tensors to today's values.
_READERS: dict[int, Callable[[Any, dict[str, np.ndarray]], Any]] = {1: version_1.migrate, 2: read_tree}
# safetensors reads headers of up to 100 MB; the rest is room for its list of tensors.
_MAX_TREE_BYTES = 90_000_000


def write(saved: Saved, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to `path`. A failed or interrupted save leaves an existing file whole."""
    if "cv" in saved.parameters:
        saved = replace(
            saved, parameters=saved.parameters | {"cv": saveable_splitter(saved.parameters["cv"])}
        )
    writer = TreeWriter()
    tree = json.dumps(writer.write(saved, saved.name), separators=(",", ":"))
    if len(json.dumps(tree)) > _MAX_TREE_BYTES:
        raise ValueError(
            f"The model's labels and category levels exceed the {_MAX_TREE_BYTES // 10**6} MB that a model "
            "file holds. Drop the columns with millions of levels, or save the model with joblib."
        )
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "written_by": __version__,
        "tree": tree,
    }
    metadata["sha256"] = checksum(metadata, writer.tensors)
    with replacing(path) as temporary:
        try:
            save_file(writer.tensors, temporary, metadata)
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from error


def read(path: str | os.PathLike[str], revive: Callable[[Saved], Any]) -> Any:
    """What `revive` makes of the file's content. Any fault in either is a ValueError that names the file."""
    metadata, tensors = _read(Path(path).expanduser())
    if metadata.get("sha256") != checksum(metadata, tensors):
        raise ValueError(f"{path} is damaged: it was changed after it was saved. Copy or save it again.")
    try:
        saved = _READERS[int(metadata["format_version"])](json.loads(metadata["tree"]), tensors)
        if not isinstance(saved, Saved):
            raise ValueError("it holds no estimator")
        return revive(saved)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is not a valid model file for ridgewise {__version__}: {error}. "
            f"It says that ridgewise {metadata.get('written_by')} wrote it."
        ) from error


def checksum(metadata: dict[str, str], tensors: dict[str, np.ndarray]) -> str:
    """SHA-256 of all other metadata, and of every tensor's name, type, shape and bytes."""
    names = sorted(tensors)
    fields = sorted(item for item in metadata.items() if item[0] != "sha256")
    layout = [[name, tensors[name].dtype.name, tensors[name].shape] for name in names]
    digest = hashlib.sha256(json.dumps([fields, layout]).encode())
    for name in names:
        tensor = tensors[name]
        digest.update(
            tensor.astype(tensor.dtype.newbyteorder("<"), copy=False).reshape(-1).view(np.uint8).data
        )
    return digest.hexdigest()


def _read(path: Path) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    # Python's own errors for a missing or unreadable file name it; those of safetensors do not.
    with path.open("rb") as file:
        start = file.read(9)
    if start[8:] != b"{":
        raise ValueError(f"{path} is not a ridgewise model file. Make one with save() or `ridgewise fit`.")
    try:
        with safe_open(path, framework="np") as content:
            metadata = content.metadata() or {}
            _check_format(path, metadata)
            return metadata, {name: content.get_tensor(name) for name in content.keys()}  # noqa: SIM118
    # The last two come from tensor types that NumPy lacks.
    except (SafetensorError, AttributeError, TypeError) as error:
        raise ValueError(f"{path} is cut short or damaged ({error}). Copy or save it again.") from error


def _check_format(path: Path, metadata: dict[str, str]) -> None:
    version = metadata.get("format_version", "")
    if metadata.get("format") != FORMAT or not version.isdecimal():
        raise ValueError(f"{path} is a safetensors file, but not a ridgewise model file.")
    if int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, written by ridgewise {metadata.get('written_by')}. "
            f"This is ridgewise {__version__}, which reads up to {FORMAT_VERSION}: upgrade to load it."
        )
