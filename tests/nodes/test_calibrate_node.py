import subprocess
import sys

from geometry_msgs.msg import TwistStamped
from remote import Peer
from std_msgs.msg import Bool

from crl_shield.support.processes import node_process, parameters


def test_calibrate_moves_the_robot_until_the_emergency_stop(tmp_path):
    with Peer() as peer:
        commands = peer.collect(TwistStamped, "cmd_vel", read=lambda m: m.twist.angular.z)
        stop = peer.node.create_publisher(Bool, "emergency_stop", 1)
        settings = parameters(robot="turtlebot4", world="room", speed=0.5)
        peer.enter_context(node_process("sim", "-r", f"__ns:={peer.namespace}", *settings))
        peer.wait(lambda: peer.node.count_publishers("/clock"))
        words = ["turtlebot4", "--namespace", peer.namespace, "-o", str(tmp_path / "own.npz")]
        command = [sys.executable, "-m", "crl_shield", "calibrate", *words, "--yes"]
        process = peer.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        peer.callback(process.kill)
        peer.wait(lambda: any(commands) or process.poll() is not None, 180)
        while not peer.spin(0.1, lambda: process.poll() is not None):
            stop.publish(Bool(data=True))
        assert "emergency stop" in process.stderr.read() and process.returncode == 2
        peer.wait(lambda: any(commands) and not commands[-1])
        assert not (tmp_path / "own.npz").exists()
