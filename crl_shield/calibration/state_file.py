"""`state.json`: the latches, the marks, and the evidence that is still being weighed."""

import json
import math
from pathlib import Path
from typing import Any

from crl_shield.sensing.marks import Mark
from crl_shield.shield.contacts import MAX_OVERHANG, Contact
from crl_shield.shield.learning import DROP, KEEP, Evidence, Suspect
from crl_shield.shield.overruns import Overrun
from crl_shield.shield.status import Latches
from crl_shield.support.errors import InputError

VERSION = 2
FARTHEST = 1e9
"""No coordinate, time or count is larger."""
WIDEST = 20.0
"""No mark is wider to each side, m."""


def content(latches: Latches, evidence: Evidence, frozen: bool) -> dict[str, object]:
    """What changes all the time is left out or coarse, so that the file seldom needs writing."""
    on_map = [
        m.at(m.on_map)._replace(driven=0.0) for m in latches.unplaced + latches.marks if m.on_map
    ]
    marks = [mark for mark in latches.marks if not mark.on_map]
    x, y = latches.position if marks and latches.position else (0.0, 0.0)
    return {
        "version": VERSION,
        "damage": latches.damage,
        "emergency_stop": latches.emergency_stop,
        "frozen": frozen,
        "marks": [[*mark[:6], mark.beside] for mark in marks],
        "map_marks": [[*mark[:6], mark.beside] for mark in on_map],
        "x": math.floor(x * 2) / 2 + 0.25,
        "y": math.floor(y * 2) / 2 + 0.25,
        "suspects": [[*s.overrun, s.score, s.kept, s.driven] for s in evidence.suspects],
        "contacts": [[*contact[:4], contact.driven] for contact in evidence.contacts],
    }


def read(path: Path, latches: Latches) -> tuple[Latches, Evidence, bool]:
    """`latches` with what the file says, the evidence, and whether learning is frozen."""
    try:
        state = json.loads(path.read_bytes())
        if state["version"] not in (1, VERSION):
            raise ValueError(f"version {state['version']}; this release reads up to {VERSION}")
        if state["version"] == 1:
            state |= {"frozen": False, "map_marks": [], "suspects": [], "contacts": []}
        marks, on_map = ([_mark(*mark) for mark in state[key]] for key in ("marks", "map_marks"))
        frozen = _flag("frozen", state["frozen"])
        latches = latches._replace(
            damage=int(_number("damage", state["damage"], 0)),
            emergency_stop=_flag("emergency_stop", state["emergency_stop"]),
            learning=latches.learning and not frozen,
            marks=marks,
            position=(_number("x", state["x"]), _number("y", state["y"])) if marks else None,
            unplaced=[mark._replace(on_map=mark[:3]) for mark in on_map],
        )
        suspects = tuple(_suspect(*each) for each in state["suspects"])
        return latches, Evidence(suspects, tuple(_contact(*c) for c in state["contacts"])), frozen
    except (OSError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({error}); delete it to start afresh") from error


def _number(name: str, value: Any, least: float = -FARTHEST, most: float = FARTHEST) -> float:
    if not (isinstance(value, int | float) and least <= value <= most):
        raise ValueError(f"{name} must be from {least:g} to {most:g}, and is {value!r:.20}")
    return float(value)


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false")
    return value


def _point(name: str, x: Any, y: Any) -> tuple[float, float]:
    return _number(name, x), _number(name, y)


def _mark(
    x: Any, y: Any, yaw: Any, half_width: Any, driven: Any = 0, hits: Any = 1, beside: Any = None
) -> Mark:
    return Mark(
        *_point("a mark's place", x, y),
        _number("a mark's yaw", yaw),
        _number("a mark's half width", half_width, 0, WIDEST),
        _number("a mark's distance driven", driven, 0),
        int(_number("a mark's hits", hits, 0)),
        beside=None if beside is None else _point("what is beside a mark", *beside),
    )


def _suspect(
    spin: Any, speed: Any, late: Any, ramp: Any, slack: Any, score: Any, kept: Any, driven: Any
) -> Suspect:
    times = (_number("a suspect's lag", value, 0) for value in (late, ramp, slack))
    return Suspect(
        Overrun(_flag("spin", spin), _number("a suspect's speed", speed, 1e-300), *times),
        int(_number("a suspect's score", score, DROP, KEEP)),
        _flag("kept", kept),
        _number("a suspect's distance driven", driven, 0),
    )


def _contact(bearing: Any, distance: Any, spots: Any, wide: Any, driven: Any) -> Contact:
    if not spots:
        raise ValueError("a contact has no spots")
    return Contact(
        _number("a contact's bearing", bearing),
        _number("a contact's distance", distance, most=MAX_OVERHANG),
        tuple(_point("a contact's spot", *spot) for spot in spots),
        _flag("wide", wide),
        driven=_number("a contact's distance driven", driven, 0),
    )
