"""Launch arguments and nodes from the parameter declarations. Only the launch files import it."""

import time
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessExit, OnProcessIO, OnProcessStart
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from crl_shield.robot.profile import load_profile
from crl_shield.support.errors import InputError, ShieldError, require
from crl_shield.support.parameters import RecordParameters
from crl_shield.support.paths import user_path
from crl_shield.support.resources import share
from crl_shield.support.restarts import lasting_failure
from crl_shield.support.settings import parse


def description(declared: list[Any], nodes: Callable[[Any], list[Any]]) -> Any:
    """In a scope of its own, or the defaults would become those of a file that includes this."""
    return LaunchDescription([GroupAction([*declared, OpaqueFunction(function=nodes)])])


def arguments(*declarations: Any, leave_out: tuple[str, ...] = ()) -> list[Any]:
    """One argument per parameter. Left empty, the parameter file's value stands."""
    meanings = {
        "namespace": "the nodes' namespace",
        "record": "`true` records a bag that is named after the time; or give its folder",
    }
    for declaration in declarations:
        for spec in fields(declaration):
            meanings.setdefault(spec.name, spec.metadata["meaning"])
    return [
        DeclareLaunchArgument(name, default_value="", description=meaning)
        for name, meaning in meanings.items()
        if name not in leave_out
    ]


def given_values(context: Any, declaration: Any) -> dict[str, Any]:
    given = context.launch_configurations
    return {
        spec.name: given[spec.name] if spec.type is str else yaml.safe_load(given[spec.name])
        for spec in fields(declaration)
        if given.get(spec.name)
    }


def recorder(context: Any) -> list[Any]:
    """For `record:=true`, or `record:=FOLDER`."""
    given = context.launch_configurations
    if (folder := given["record"]).lower() in ("", "false"):
        return []
    require("bags", "mcap")
    given["bag"] = "" if folder.lower() == "true" else folder
    if given["bag"] and user_path(folder).exists():
        raise InputError(f"record: {folder} exists, and a bag is never overwritten")
    return [node(context, "record", RecordParameters, [])]


def node(
    context: Any,
    name: str,
    declaration: Any,
    files: list[str | Path],
    *fixed: dict[str, Any],
    **options: Any,
) -> Any:
    """`<name>_node` with, in rising priority, config/<name>.yaml, `files`, and the arguments."""
    given = given_values(context, declaration)
    # A bad argument ends the launch here, before any node has started.
    load_profile(parse(declaration, given).robot)
    paths = [share() / f"config/{name}.yaml", *(user_path(file) for file in files if file)]
    for path in paths:
        if not path.is_file():  # launch_ros would only warn, and run without it
            raise InputError(f"{path}: no such parameter file")
    return Node(
        package="crl_shield",
        executable=f"{name}_node",
        namespace=context.launch_configurations["namespace"] or None,
        parameters=[*map(str, paths), *fixed, {name: _literal(v) for name, v in given.items()}],
        output="screen",
        **options,
    )


def watched(process: Any, *afterwards: Any) -> list[Any]:
    """Start a node. If it cannot start, the launch fails with the cause, and nothing respawns."""
    started, errors = 0.0, b""

    def on_start(*_: Any) -> None:
        nonlocal started, errors
        started, errors = time.monotonic(), b""

    def on_stderr(event: Any) -> None:
        nonlocal errors
        errors = (errors + event.text)[-8192:]

    def on_exit(event: Any, context: Any) -> list[Any]:
        if context.is_shutdown:
            return []
        seconds = time.monotonic() - started
        if cause := lasting_failure(event.returncode, seconds, errors.decode(errors="replace")):
            # A Shutdown action would end the launch with status 0.
            raise ShieldError(f"{event.process_name} cannot run: {cause}")
        return [*afterwards]

    handlers = (
        OnProcessStart(target_action=process, on_start=on_start),
        OnProcessIO(target_action=process, on_stderr=on_stderr),
        OnProcessExit(target_action=process, on_exit=on_exit),
    )
    return [*map(RegisterEventHandler, handlers), process]


def essential(process: Any) -> list[Any]:
    """Start a node whose end, for whatever reason, is the launch's."""
    return watched(process, Shutdown())


def _literal(value: Any) -> Any:
    """launch_ros would read text as YAML again, and make a number of a bag called 2027."""
    return ParameterValue(value, value_type=str) if isinstance(value, str) else value
