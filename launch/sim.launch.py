"""D-SGDA's subgoals, P-DQN, the shield and the simulator. `driver` picks other controllers."""

from launch.actions import DeclareLaunchArgument

from crl_shield.navigation.task import find_policy
from crl_shield.nodes.launching import arguments, description, essential, node, recorder
from crl_shield.robot.profile import load_profile
from crl_shield.support import stack
from crl_shield.support.parameters import (
    DriverParameters,
    PlannerParameters,
    PolicyParameters,
    ShieldParameters,
    SimParameters,
)
from crl_shield.support.resources import share

DECLARATIONS = {"dsgda": PlannerParameters, "pdqn": PolicyParameters, "driver": DriverParameters}


def nodes(context):
    given, in_sim = context.launch_configurations, [share() / "config/in_sim.yaml"]
    driver = given.pop("driver")
    has_policy = bool(find_policy(load_profile(given["robot"] or "jackal"), given["policy"]))
    goals = {"goals": stack.takes_goals(driver)}
    return [
        *essential(node(context, "sim", SimParameters, [], goals)),
        *essential(node(context, "shield", ShieldParameters, in_sim)),
        *(
            node(context, name, DECLARATIONS[name], in_sim, dict(fixed), remappings=remappings)
            for name, fixed, remappings in stack.parts(driver, has_policy)
        ),
        *recorder(context),
    ]


def generate_launch_description():
    declared = arguments(
        SimParameters,
        ShieldParameters,
        *DECLARATIONS.values(),
        leave_out=(
            "stamped",
            "stamped_out",
            "ackermann",
            "ackermann_out",
            "driver",
            "localisation",
        ),
    )
    choices = "; ".join(f"{name}: {meaning}" for name, meaning in stack.DRIVERS.items())
    driver = DeclareLaunchArgument("driver", default_value="stack", description=choices)
    return description([*declared, driver], nodes)
