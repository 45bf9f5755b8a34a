"""The launch files under the real `launch`, which a ROS 2 installation has and pip has not."""

import subprocess

import pytest

from crl_shield.support.resources import share

launch = pytest.importorskip("launch.actions", reason="needs a ROS 2 installation with launch_ros")


def walk(name, **given):
    """Include a launch file, but start no process. Returns the context and the nodes."""
    from launch import LaunchContext
    from launch.launch_description_sources import AnyLaunchDescriptionSource
    from launch_ros.actions import Node

    context, nodes = LaunchContext(), []
    context.launch_configurations.update(given)

    def visit(entity):
        if isinstance(entity, Node):
            nodes.append(entity)
        else:
            for each in entity.visit(context) or ():
                visit(each)

    source = AnyLaunchDescriptionSource(str(share() / f"launch/{name}.launch.py"))
    visit(launch.IncludeLaunchDescription(source))
    return context, nodes


@pytest.mark.parametrize(("name", "count"), [("shield", 1), ("sim", 4), ("replay", 2)])
def test_an_included_launch_file_starts_its_nodes_and_leaks_nothing(name, count, data):
    given = {"namespace": "r1", "driver": "stack"}
    if name == "replay":
        given["bag"] = str(data / "bags/robots/hokuyo/positive_2.bag")
    context, nodes = walk(name, **given)
    assert len(nodes) == count
    assert context.launch_configurations == given


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "new"}, "new.npz does not exist"),
        ({"limits": {"linear": 1}}, "another robot"),
        ({"damage": {"topic": "bump", "type": "no_msgs/msg/Bump"}}, "no message type"),
    ],
)
def test_a_shield_that_cannot_start_fails_the_launch(write_profile, changes, cause):
    file, robot = share() / "launch/shield.launch.py", write_profile(**changes)
    command = ["ros2", "launch", str(file), f"robot:={robot}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert cause in result.stdout.partition("cannot run: ")[2]
    assert result.stdout.count("process started") == 1
