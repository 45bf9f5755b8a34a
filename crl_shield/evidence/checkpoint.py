"""The results of a long run so far, so that the same command can go on after an interruption."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from crl_shield.support.errors import ShieldError
from crl_shield.support.paths import user_path

PACKAGE = Path(__file__).parents[1]


class Checkpoint:
    """A result is a vector of floats."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._query = database.execute
        database.executescript(
            "pragma journal_mode = wal; pragma synchronous = normal;"
            "create table if not exists results (job integer primary key, result blob)"
        )

    def __contains__(self, job: int) -> bool:
        return bool(self._query("select 1 from results where job = ?", [job]).fetchone())

    def get(self, job: int) -> np.ndarray:
        return np.frombuffer(
            self._query("select result from results where job = ?", [job]).fetchone()[0]
        )

    def put(self, job: int, result: np.ndarray) -> None:
        self._query("insert or replace into results values (?, ?)", [job, result.tobytes()])


@contextmanager
def keeping(*inputs: Any) -> Iterator[Checkpoint]:
    """For a run that `inputs` and this very code decide. Nothing is left once it has succeeded."""
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode())
    for source in sorted(PACKAGE.rglob("*.py")):
        digest.update(source.read_bytes())
    folder = user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "crl_shield"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"run-{digest.hexdigest()[:16]}.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            yield Checkpoint(database)
    except sqlite3.Error as error:
        raise ShieldError(f"{path}, which keeps finished work: {error}") from error
    path.unlink(missing_ok=True)
