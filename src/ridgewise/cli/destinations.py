"""Checking an output path before the work starts."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile


def check_destination(output: Path, inputs: Sequence[Path]) -> None:
    output = output.expanduser()
    target = Path(os.path.realpath(output))
    for source in inputs:
        source.stat()
        if any(place.exists() and place.samefile(source) for place in (target, *target.parents)):
            relation = "is inside" if source.is_dir() else "would overwrite"
            raise ValueError(f"The output {output} {relation} the input {source}. Choose another --output.")
    if output.is_dir():
        raise ValueError(f"The output {output} is a folder. Give --output a file name.")
    if output.exists() and not os.access(output, os.W_OK):
        raise ValueError(f"The output {output} is read-only. Choose another --output.")
    if output.exists():  # then it can be written in place, whatever its folder allows
        return
    try:
        TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise ValueError(f"Cannot write {output} in {target.parent}: {error.strerror}.") from error
