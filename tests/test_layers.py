"""Imports point down the layers, and the shield needs no ROS, simulator, torch or clock."""

import ast
import importlib.util
from pathlib import Path

import pytest

import crl_shield

PACKAGE = Path(crl_shield.__file__).parent
LAYERS = [
    "__init__ __main__ cli nodes",
    "evidence",
    "sim bags navigation",
    "calibration",
    "shield",
    "sensing",
    "bases",
    "safety",
    "robot",
    "assured barrier cmdp pdqn neural",
    "support messages decision",
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
ROS = ("rcl", "rosidl", "rosbag", "rmw", "ament", "launch", "tf2", "builtin_interfaces")
CLOCKS = {"time", "datetime", "timeit"}


def imports_of(file):
    """All that a file imports, in functions and for type checking too, as lists of names."""
    package = ".".join(file.relative_to(PACKAGE.parent).parent.parts)
    for node in ast.walk(ast.parse(file.read_text())):
        match node:
            case ast.Import(names=names):
                yield from (each.name.split(".") for each in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                module = importlib.util.resolve_name("." * level + (module or ""), package)
                yield from (f"{module}.{each.name}".split(".") for each in names)
            case ast.Call(
                func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=name)],
            ):
                yield name.split(".")


FILES = {file.relative_to(PACKAGE): [*imports_of(file)] for file in PACKAGE.rglob("*.py")}


def layer_of(file):
    return file.parts[0].removesuffix(".py")


def offences(forbidden):
    """Each import for which `forbidden(the importing layer, the imported names)` holds."""
    return sorted(
        f"{file} imports {'.'.join(names)}"
        for file, imports in FILES.items()
        for names in imports
        if forbidden(layer_of(file), names)
    )


def test_every_module_is_in_a_layer():
    assert {*map(layer_of, FILES)} == {*DEPTH}


def test_imports_point_down():
    def upward(layer, names):
        return names[0] == "crl_shield" and DEPTH.get([*names, ""][1], 0) < DEPTH[layer]

    assert offences(upward) == []


def test_only_the_nodes_import_rclpy():
    assert offences(lambda layer, names: names[0] == "rclpy" and layer != "nodes") == []


@pytest.mark.parametrize(
    "forbidden",
    [
        pytest.param(lambda top: top.startswith(ROS) or top.endswith(("_msgs", "_srvs")), id="ROS"),
        pytest.param(lambda top: top.startswith("pybullet"), id="PyBullet"),
        pytest.param(lambda top: top in CLOCKS, id="clock"),
    ],
)
def test_the_shield_and_all_below_it_do_without(forbidden):
    assert (
        offences(lambda layer, names: DEPTH[layer] >= DEPTH["shield"] and forbidden(names[0])) == []
    )


def test_the_shield_imports_neither_torch_nor_the_general_rl_that_trains_with_it():
    def reaches_torch(layer, names):
        if DEPTH[layer] < DEPTH["shield"] or DEPTH[layer] == DEPTH["neural"]:
            return False
        return names[0] == "torch" or (
            names[0] == "crl_shield" and DEPTH.get(names[1]) == DEPTH["neural"]
        )

    assert offences(reaches_torch) == []
