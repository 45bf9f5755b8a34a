"""A bag into a shield of its own. Nothing leaves its namespace unless `cmd_vel` names a topic."""

from contextlib import ExitStack

from launch.actions import DeclareLaunchArgument, RegisterEventHandler
from launch.event_handlers import OnShutdown
from launch_ros.actions import Node

from crl_shield.bags.replay import NAMESPACE, REMAPPINGS, stage
from crl_shield.nodes.launching import (
    arguments,
    description,
    essential,
    given_values,
    node,
    recorder,
)
from crl_shield.support.parameters import ReplayParameters
from crl_shield.support.settings import parse

OPTIONS = {
    "barrier": "a barrier's path; by default, the robot's own",
    "cmd_vel": "send the shield's output to this topic, which can move a real robot",
}


def nodes(context):
    given, staging = context.launch_configurations, ExitStack()
    settings = parse(ReplayParameters, given_values(context, ReplayParameters))
    _, parameters = staging.enter_context(stage(settings, given["barrier"], given["cmd_vel"]))
    given["namespace"] = f"{NAMESPACE}/{given['namespace'].strip('/')}".rstrip("/")
    shield = Node(
        package="crl_shield",
        executable="shield_node",
        namespace=given["namespace"],
        parameters=[parameters],
        remappings=REMAPPINGS,
        output="screen",
    )
    return [
        RegisterEventHandler(OnShutdown(on_shutdown=lambda *_: staging.close())),
        *essential(shield),
        *essential(node(context, "replay", ReplayParameters, [])),
        *recorder(context),
    ]


def generate_launch_description():
    options = [
        DeclareLaunchArgument(name, default_value="", description=text)
        for name, text in OPTIONS.items()
    ]
    return description([*arguments(ReplayParameters), *options], nodes)
