"""The barrier file: a NumPy `.npz` archive of plain arrays and one JSON header. No pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crl_shield.atomic import replacing
from crl_shield.errors import InputError

FORMAT = "crl_shield barrier"
VERSION = 1
MAX_BYTES = 1 << 30


def write(
    path: Path, kind: str, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Replace `path` atomically. The same content always gives the same bytes."""
    text = json.dumps(
        {**header, "format": FORMAT, "version": VERSION, "kind": kind}, sort_keys=True
    )
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in {"header": np.array(text), **arrays}.items():
            entry = zipfile.ZipInfo(f"{name}.npy")  # with a fixed date
            entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES >> 30} GiB")
            arrays = {
                Path(name).stem: np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
        header = json.loads(str(arrays.pop("header")))
        if header["format"] != FORMAT:
            raise ValueError(f"its format is {header['format']!r}")
        version, found = header["version"], header["kind"]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        MemoryError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path}: not a barrier file, or damaged ({error})") from error
    if version != VERSION:
        raise InputError(f"{path}: format version {version}; this release reads version {VERSION}")
    if found != kind:
        raise InputError(f"{path}: a barrier of kind {found!r}, not {kind!r}")
    return header, arrays
