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


@pytest.mark.parametrize(
    ("distribution", "node"), [("humble", "behavior_server"), ("jazzy", "docking_server")]
)
def test_nav2_is_started_with_the_remappings(distribution, node, tmp_path):
    (bringup := tmp_path / "bringup.launch.xml").write_text(
        f"""<launch><node pkg="crl_shield" exec="driver_node" name="{node}" launch-prefix="echo"
        output="screen">
        <param name="map" value="$(var map)"/></node></launch>"""
    )
    file = share() / f"launch/nav2_{distribution}.launch.xml"
    command = ["ros2", "launch", str(file), f"bringup:={bringup}", "commands:=to_mux", "map:=m"]
    shown = subprocess.check_output(command, text=True, timeout=120)
    assert f"-r {node}:cmd_vel:=to_mux" in shown
    assert ("enable_stamped_cmd_vel:=True" in shown) == (distribution == "jazzy")
