"""Small robot descriptions with the habits of vendors' files, and `init` on them."""

import json
import re

import collada
import numpy as np
import trimesh

from crl_shield.cli.arguments import parser
from crl_shield.cli.init import run
from crl_shield.robot.profile import load_profile

ROLLED = "1.57 0 0"


def init(folder, *arguments):
    """The profile that it writes, its JSON, and its text."""
    output = folder / "mine.yaml"
    report = run(parser().parse_args(["init", *map(str, arguments), "-o", str(output), "--force"]))
    return load_profile(output), json.loads(json.dumps(report.values)), output.read_text()


def link(name, geometry="", mass=0.0, rpy="0 0 0", xyz="0 0 0"):
    origin = f'<origin xyz="{xyz}" rpy="{rpy}"/>'
    shape = f"<collision>{origin}<geometry>{geometry}</geometry></collision>" * bool(geometry)
    moments = '<inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>'  # as people make them up
    inertial = f'<inertial><mass value="{mass}"/>{moments}</inertial>' * bool(mass)
    return f'<link name="{name}">{shape}{inertial}</link>'


def joint(parent, child, xyz="0 0 0", kind="fixed", axis="0 1 0", rpy="0 0 0", more=""):
    return (
        f'<joint name="{child}_joint" type="{kind}"><parent link="{parent}"/>'
        f'<child link="{child}"/><origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/>'
        f"{more}</joint>"
    )


def wheel(parent, name, xyz, kind="continuous", mass=0.3, **more):
    tyre = '<cylinder radius="0.08" length="0.04"/>'
    return link(name, tyre, mass, ROLLED) + joint(parent, name, xyz, kind, **more)


def robot(*parts, body='<box size="0.5 0.3 0.1"/>', mass=8.0):
    """`base_link` is level with the axles, above a `base_footprint` root."""
    base = link("base_footprint") + link("base_link", body, mass)
    base += joint("base_footprint", "base_link", "0 0 0.08")
    return f'<robot name="made_up">{base}{"".join(parts)}</robot>'


def two_wheels(x=0.0, **more):
    sides = ("left", 0.18), ("right", -0.18)
    return "".join(wheel("base_link", f"{side}_wheel", f"{x} {y} 0", **more) for side, y in sides)


def caster(x, z=-0.05):
    name = f"caster_{'front' if x > 0 else 'rear'}"
    return link(name, '<sphere radius="0.03"/>') + joint("base_link", name, f"{x} 0 {z}")


def sensor(name, xyz="0.1 0 0.2", rpy="0 0 0", parent="base_link"):
    return link(name) + joint(parent, name, xyz, rpy=rpy)


def write_dae(path, mesh, unit, shift=(0, 0, 0)):
    """With its vertices in `unit` m, moved by its node, and bound to a material that is lost."""
    document = collada.Collada()
    document.assetInfo.unitmeter, document.assetInfo.unitname = unit, "unit"
    source = collada.source.FloatSource("points", mesh.vertices.ravel() / unit, ("X", "Y", "Z"))
    geometry = collada.geometry.Geometry(document, "shape", "shape", [source])
    inputs = collada.source.InputList()
    inputs.addInput(0, "VERTEX", "#points")
    geometry.primitives.append(geometry.createTriangleSet(mesh.faces.ravel(), inputs, "none"))
    document.geometries.append(geometry)
    moved = collada.scene.TranslateTransform(*np.divide(shift, unit))
    node = collada.scene.Node("node", [collada.scene.GeometryNode(geometry, [])], [moved])
    document.scenes.append(scene := collada.scene.Scene("scene", [node]))
    document.scene = scene
    document.write(str(path))
    broken = '<bind_material><technique_common><instance_material symbol="none" target="#lost"/>'
    broken += "</technique_common></bind_material></instance_geometry>"
    text, found = re.subn(r"(<instance_geometry [^>]*?) ?/>", rf"\1>{broken}", path.read_text())
    assert found
    path.write_text(text)


def hood():
    """A concave shell, 0.6 by 0.5 m, whose sides hang round the wheels and down to the floor."""
    side = trimesh.creation.box((0.6, 0.01, 0.3)).apply_translation((0, 0.245, 0.07))
    lid = trimesh.creation.box((0.6, 0.5, 0.01)).apply_translation((0, 0, 0.215))
    return side + side.copy().apply_translation((0, -0.49, 0)) + lid
