"""The vertices of a mesh file. Only their convex hull is ever used."""

import re
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from crl_shield.support.errors import InputError

LOOKS = re.compile(r"(library|bind|instance)_(effect|material|image|light|camera|animation)s?$")
"""These parts of a DAE file are left out, since a fault in one would lose the shape with it."""


def vertices(path: Path) -> np.ndarray:
    """(n, 3), in the file's own axes. Do not change them."""
    status = path.stat()
    return _read(path, status.st_size, status.st_mtime_ns)


@lru_cache(64)
def _read(path: Path, *_version: int) -> np.ndarray:
    try:
        points = _collada(path) if path.suffix.lower() == ".dae" else _other(path)
    except Exception as error:  # the readers raise all kinds for a broken file
        raise InputError(f"urdf: the mesh {path} cannot be read ({error!r})") from error
    if not (len(points) and np.isfinite(points).all()):
        raise InputError(f"urdf: the mesh {path} has no vertices, or some that are not finite")
    return points


def _collada(path: Path) -> np.ndarray:
    """As RViz reads it: with its unit and its nodes' transforms, whichever axis it calls up."""
    import collada

    root = ElementTree.parse(path).getroot()
    for parent in [*root.iter()]:
        parent[:] = [child for child in parent if not LOOKS.search(child.tag)]
    document = collada.Collada(BytesIO(ElementTree.tostring(root)))
    parts = [part for shape in document.scene.objects("geometry") for part in shape.primitives()]
    points = [part.vertex[part.vertex_index.ravel()] for part in parts if len(part)]
    return np.vstack([np.empty((0, 3)), *points]) * float(document.assetInfo.unitmeter or 1.0)


def _other(path: Path) -> np.ndarray:
    import trimesh

    mesh: Any = trimesh.load(path, force="mesh", skip_materials=True)
    return np.array(mesh.vertices, float)
