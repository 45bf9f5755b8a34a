"""Launch arguments and nodes from the parameter declarations. Only the launch files import it."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml
from launch.actions import DeclareLaunchArgument
from launch_ros.actions import Node

from crl_shield.errors import InputError
from crl_shield.profile import load_profile
from crl_shield.resources import share
from crl_shield.settings import parse


def arguments(*declarations: Any, leave_out: tuple[str, ...] = ()) -> list[Any]:
    """One argument per parameter. Left empty, the parameter file's value stands."""
    meanings = {"namespace": "the nodes' namespace"}
    for declaration in declarations:
        for spec in fields(declaration):
            meanings.setdefault(spec.name, spec.metadata["meaning"])
    return [
        DeclareLaunchArgument(name, default_value="", description=meaning)
        for name, meaning in meanings.items()
        if name not in leave_out
    ]


def node(
    context: Any,
    name: str,
    declaration: Any,
    files: list[str | Path],
    *fixed: dict[str, Any],
    **options: Any,
) -> Any:
    """`<name>_node` with, in rising priority, config/<name>.yaml, `files`, and the arguments."""
    given = {}
    for spec in fields(declaration):
        if text := context.launch_configurations.get(spec.name):
            given[spec.name] = text if spec.type is str else yaml.safe_load(text)
    # A bad argument ends the launch here, where a node would be respawned for ever.
    load_profile(parse(declaration, given).robot)
    paths = [share() / f"config/{name}.yaml", *(Path(file).expanduser() for file in files if file)]
    for path in paths:
        if not path.is_file():  # launch_ros would only warn, and run without it
            raise InputError(f"{path}: no such parameter file")
    return Node(
        package="crl_shield",
        executable=f"{name}_node",
        namespace=context.launch_configurations["namespace"] or None,
        parameters=[*map(str, paths), *fixed, given],
        output="screen",
        **options,
    )
