import runpy

import pytest

from crl_shield.support.resources import share

pytest.importorskip("launch.actions", reason="needs a ROS 2 installation with launch_ros")


@pytest.mark.parametrize(("name", "nodes"), [("shield", 1), ("sim", 4)])
def test_the_launch_files_describe_their_nodes(name, nodes):
    from launch import LaunchContext

    description = runpy.run_path(str(share() / f"launch/{name}.launch.py"))[
        "generate_launch_description"
    ]()
    context = LaunchContext()
    *arguments, start = description.entities
    for argument in arguments:
        argument.execute(context)
    assert {"robot", "barrier", "namespace"} <= context.launch_configurations.keys()
    assert len(start.execute(context)) == nodes
