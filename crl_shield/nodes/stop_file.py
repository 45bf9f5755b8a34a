"""The emergency stop across restarts: `emergency_stop/state.json` in the learned folder."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from crl_shield.support.atomic import replacing

VERSION = 1


class SavedStop(NamedTuple):
    held_by: tuple[str, ...] = ()
    """What holds it, in words. Empty if it is released."""
    publishers: tuple[str, ...] = ()
    """The ids of those that may take their `true` back."""


class StopFile:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "emergency_stop/state.json"  # the store sweeps `folder` for drafts
        self.error = ""
        """Why the last attempt to write failed, if it did."""

    def load(self) -> SavedStop:
        """Held, unless it is certain that no stop was pressed."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.path.parent) as probe:
                probe.write(b"?")
                probe.flush()
        except OSError as error:
            self._fail(error)
            return SavedStop(("a stop that may have gone unsaved",))
        try:
            saved = json.loads(self.path.read_bytes())
            if saved["version"] != VERSION:
                raise ValueError(f"version {saved['version']}; this release reads {VERSION}")
            return SavedStop(*(_texts(saved[key]) for key in SavedStop._fields))
        except FileNotFoundError:
            return SavedStop()
        except (OSError, KeyError, TypeError, ValueError, RecursionError) as error:
            return SavedStop((f"a stop that may be in {self.path}, which is unreadable ({error})",))

    def save(self, stop: SavedStop) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self.path) as file:
                file.write(json.dumps({"version": VERSION, **stop._asdict()}).encode())
            self.error = ""
        except OSError as error:
            self._fail(error)
            if stop.held_by:  # an empty file needs no room, and is read as a stop
                with suppress(OSError):
                    self.path.write_bytes(b"")

    def _fail(self, error: OSError) -> None:
        self.error = f"cannot save an emergency stop to {self.path.parent} ({error.strerror})"


def _texts(value: object) -> tuple[str, ...]:
    if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
        raise ValueError(f"{value!r} is not a list of texts")
    return tuple(value)
