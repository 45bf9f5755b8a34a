"""What is learned is stored as a NumPy `.npz` archive: plain arrays, a JSON header, no pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crl_shield.support.atomic import replacing
from crl_shield.support.errors import InputError

_DAMAGED = (
    zipfile.BadZipFile, zlib.error, EOFError, LookupError, MemoryError, RuntimeError, TypeError,
    ValueError,
)  # fmt: skip


class Format(NamedTuple):
    name: str
    version: int
    max_bytes: int = 1 << 30

    def write(
        self, path: Path, kind: str, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> None:
        """Replace `path` atomically. The same content always gives the same bytes."""
        stamp = {"format": f"crl_shield {self.name}", "version": self.version, "kind": kind}
        members = {"header": np.array(json.dumps({**header, **stamp}, sort_keys=True)), **arrays}
        if sum(array.nbytes + 256 for array in members.values()) > self.max_bytes:
            raise InputError(f"{path}: it would exceed the limit of {self.max_bytes >> 30} GiB")
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, array in members.items():
                entry = zipfile.ZipInfo(f"{name}.npy")  # with a fixed date
                entry.compress_type = zipfile.ZIP_DEFLATED
                with archive.open(entry, "w", force_zip64=array.nbytes > 1 << 30) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)

    def read(
        self, path: Path, *kinds: str, leave_out: tuple[str, ...] = ()
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The header and the arrays of a file that is of one of `kinds`."""
        with self.interpreting(path), zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > self.max_bytes:
                raise ValueError(f"it unpacks to more than the limit of {self.max_bytes >> 30} GiB")
            arrays = {
                Path(name).stem: np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
                if Path(name).stem not in leave_out
            }
            header = json.loads(str(arrays.pop("header")))
            if header["format"] != f"crl_shield {self.name}":
                raise ValueError(f"its format is {header['format']!r}")
            version, found = header["version"], header["kind"]
        if found not in kinds:
            wanted = " or ".join(map(repr, kinds))
            raise InputError(f"{path}: a {self.name} of kind {found!r}, not {wanted}")
        if version not in range(1, self.version + 1):
            raise InputError(
                f"{path}: format version {version}; this release reads up to version {self.version}"
            )
        return header, arrays

    @contextmanager
    def interpreting(self, path: Path) -> Iterator[None]:
        """Whatever goes wrong in here is the file's fault."""
        try:
            yield
        except OSError as error:
            raise InputError(f"{path}: {error.strerror or error}") from error
        except _DAMAGED as error:
            raise InputError(f"{path}: not a {self.name} file, or damaged ({error})") from error


BARRIER = Format("barrier", 1)
"""Tabular and neural barriers."""
ROBOT_BARRIER = Format("barrier", 2)
MODEL = Format("model", 1)
POLICY = Format("policy", 1, max_bytes=16 << 30)
