"""The shield alone, for a real robot. If it dies it is restarted, and begins with a stop."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction

from crl_shield.nodes.launching import arguments, node, recorder
from crl_shield.support.parameters import ShieldParameters


def nodes(context):
    given = context.launch_configurations
    clock = (
        [{"use_sim_time": given["use_sim_time"].lower() == "true"}] if given["use_sim_time"] else []
    )
    files = [given["params_file"]]
    return [
        node(context, "shield", ShieldParameters, files, *clock, respawn=True, respawn_delay=0.2),
        *recorder(context),
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            *arguments(ShieldParameters),
            DeclareLaunchArgument("params_file", default_value="", description="your parameters"),
            DeclareLaunchArgument("use_sim_time", default_value="", description="follow /clock"),
            OpaqueFunction(function=nodes),
        ]
    )
