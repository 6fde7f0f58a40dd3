"""Seeded damage to model files and tables: `python campaigns.py NAME TRIALS [SEED]`.

Run it in an empty folder, with `tests` on PYTHONPATH.
Each trial must succeed or end in an error that names the file or the cause. It prints how many were refused.
"""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import resource
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.gaussian_process.kernels import RBF
from workbooks import workbook

from ridgewise import AutoKernelRidge, KernelRidge, load
from ridgewise.cli import main
from ridgewise.saving.file import checksum

MEMORY_CAP = 4 * 2**30
MODEL = Path("model.ridgewise")
SPLINTERS = [
    *(b",", b";", b"\t", b'"', b"\n", b"\r", b"\0", b"\xff", b"\xef\xbb\xbf", b" ", b"-", b".", b"%", b"="),
    *(b"1e999", b"nan", b"9" * 400, b"0001-01-01", b"2020-13-45", b"24:61", b"+05:30", b"," * 3000),
]


def table():
    rng = np.random.default_rng(0)
    size = rng.normal(size=60).round(3)
    days = pd.date_range("2020-01-01", periods=60, freq="37h")
    return pd.DataFrame({"size": size, "kind": rng.choice(["a", "b c", "é"], 60), "day": days, "y": size**2})


def saved_model():
    model = AutoKernelRidge(max_time=1e-3).fit(table().drop(columns="y"), table()["y"])
    model.save(MODEL)
    return model


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at, length = rng.integers(len(content) + 1), rng.choice([0, 1, 5, 60, len(content)])
        piece = content[at : at + length]
        content[at : at + length] = [
            SPLINTERS[rng.integers(len(SPLINTERS))],
            piece * 2,
            rng.bytes(min(len(piece), 8)) + piece[8:],
            b"",
        ][rng.integers(4)]
    return bytes(content)


def refuses_model(saying=""):
    try:
        assert isinstance(load(MODEL), BaseEstimator)
    except ValueError as error:
        assert str(error).startswith(MODEL.name) and saying in str(error), error
        return True
    return False


def model_bytes(rng):
    saved_model()
    whole = MODEL.read_bytes()
    while True:
        flipped = bytearray(whole)
        flipped[rng.integers(rng.choice([12, len(whole)]))] ^= 1 << rng.integers(8)
        content = damaged(whole, rng) if rng.random() < 0.5 else flipped
        MODEL.write_bytes(content)
        assert refuses_model() or content == whole
        yield content != whole


def model_trees(rng):
    """The checksum stays valid, as it would if another program wrote the file."""
    model, points = saved_model(), sparse.eye_array(3, format="csr")
    # Any value may be saved as a parameter.
    model.cv = [KernelRidge().fit(points, [1, 2, 3]).fit_, np.random.RandomState(0), RBF(), b"x"]
    model.save(MODEL)
    with safe_open(MODEL, "np") as content:
        metadata, tensors = content.metadata(), load_file(MODEL)

    def slots(node):
        keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
        return [slot for key in keys for slot in [(node, key), *slots(node[key])]]

    while True:
        places = slots(tree := json.loads(metadata["tree"]))
        (node, key), (donor, donor_key) = (places[index] for index in rng.integers(len(places), size=2))
        node[key] = [json.loads(json.dumps(donor[donor_key])), 10**10, 10**30, -1, None, {}][rng.integers(6)]
        forged = metadata | {"tree": json.dumps(tree)}
        save_file(tensors, MODEL, forged | {"sha256": checksum(forged, tensors)})
        yield refuses_model("not a valid model file")


def tables(rng):
    saved_model()
    text = table().to_csv(index=False).encode()
    originals = {"t.csv": text, "t.tsv": text.replace(b",", b"\t"), "t.parquet": table().to_parquet()}
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        members.writestr(zipfile.ZipInfo("t.csv"), text, zipfile.ZIP_DEFLATED)
    originals |= {"t.csv.gz": gzip.compress(text, mtime=0), "t.csv.xz": lzma.compress(text)}
    originals |= {"t.csv.bz2": bz2.compress(text), "t.zip": archive.getvalue()}
    originals["t.xlsx"] = workbook({"data": [list(table()), *table().astype({"day": str}).values.tolist()]})
    commands = [
        ["fit", "--target", "y", "--max-time", "0.001", "--output", "new.ridgewise"],
        ["predict", str(MODEL), "--output", "out.csv"],
        ["evaluate", str(MODEL)],
    ]
    while True:
        name = rng.choice([*originals, *["t.csv"] * 5, "t.parquet"])
        Path(name).write_bytes(damaged(originals[name], rng))
        with (
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()) as messages,
        ):
            try:
                main([*commands[rng.integers(3)], name])
            except SystemExit as end:
                refused = bool(end.code)
        message = messages.getvalue()
        assert not refused or any(word in message for word in (name, "Column", "column", "target")), message
        assert "memory" not in message.lower() and "allocate" not in message, message
        yield refused


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    trials = globals()[sys.argv[1]](np.random.default_rng(int(sys.argv[3]) if sys.argv[3:] else 0))
    print(sum(next(trials) for _ in range(int(sys.argv[2]))))
