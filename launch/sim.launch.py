"""The simulator, the shield and a reckless driver. With driver:=none, bring your own."""

from launch import LaunchDescription
from launch.actions import OpaqueFunction, Shutdown

from crl_shield.nodes.launching import arguments, node
from crl_shield.parameters import DriverParameters, ShieldParameters, SimParameters
from crl_shield.resources import share


def nodes(context):
    in_sim = [share() / "config/shield_in_sim.yaml"]
    started = [
        node(context, "sim", SimParameters, [], on_exit=Shutdown()),
        node(context, "shield", ShieldParameters, in_sim, on_exit=Shutdown()),
    ]
    if context.launch_configurations["driver"] != "none":
        started.append(node(context, "driver", DriverParameters, []))
    return started


def generate_launch_description():
    declared = arguments(
        SimParameters, ShieldParameters, DriverParameters, leave_out=("stamped", "stamped_out")
    )
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
