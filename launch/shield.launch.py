"""The shield alone, for a real robot. If it dies it is restarted, and begins with a stop."""

from launch.actions import DeclareLaunchArgument

from crl_shield.nodes.launching import arguments, description, node, recorder, watched
from crl_shield.support.parameters import ShieldParameters


def nodes(context):
    given = context.launch_configurations
    clock = (
        [{"use_sim_time": given["use_sim_time"].lower() == "true"}] if given["use_sim_time"] else []
    )
    files = [given["params_file"]]
    shield = node(
        context, "shield", ShieldParameters, files, *clock, respawn=True, respawn_delay=0.2
    )
    return [*watched(shield), *recorder(context)]


def generate_launch_description():
    declared = [
        *arguments(ShieldParameters),
        DeclareLaunchArgument("params_file", default_value="", description="your parameters"),
        DeclareLaunchArgument("use_sim_time", default_value="", description="follow /clock"),
    ]
    return description(declared, nodes)
