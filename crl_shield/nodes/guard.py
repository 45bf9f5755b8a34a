"""A second process that stops the base when the shield dies or hangs while the robot moves.

Many bases keep their last speed for half a second, and some for ever. While its last command is a
moving one, the shield sends the guard beats over a socket. If the socket closes or the beats stop,
the guard publishes zeros in its place. `python -m` on this module is the guard's process.
"""

import json
import math
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from crl_shield.decision import Finding
from crl_shield.nodes import common
from crl_shield.nodes.wiring import guard_name
from crl_shield.support.errors import ShieldError

BEAT, PATIENCE = 0.5, 2.25
"""The longest time between beats, and the silence that is a hang, in periods. The rest of three
periods is for the zeros to reach the base."""
REPEAT = 2.5
"""Zeros are repeated for this long, s. A kill can disturb DDS for a second, and a new shield takes
longer than this to start."""
DISCOVERY = 10.0
"""The longest wait for the shield's listeners to hear the guard too, s."""
RETRY = 2.0
"""The least time between two starts of the guard, s."""

_BEAT = struct.Struct("d?f")
"""The shield's clock, whether the robot was told to move, and the steering angle for a stop. The
command's frame follows."""
_READY, _FIRED = b"r", b"f"


class Guard:
    """The shield's end. The process ends by itself once this is closed or the shield is gone."""

    def __init__(self, node: Node, topic: str, kind: tuple[bool, bool], period: float) -> None:
        """`topic` is the output's full name, after remapping, and `kind` is for `command_type`."""
        self._node = node
        self._job = [guard_name(node.get_name()), node.get_namespace(), topic, kind, period]
        self._frame, self._moving, self._has_run = "", False, False
        self._angle = 0.0
        self._listeners: float = -1
        self.stops = 0
        """How often the guard has stopped the robot because this shield hung."""
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(BEAT * period, self._beat, clock=steady)
        self._timer.cancel()
        self._start()

    def _start(self) -> None:
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._line.setblocking(False)
        self._running, self._started = False, time.monotonic()
        job = json.dumps([*self._job, self._now(), not self._has_run])
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, job, *sys.argv[1:]],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # out of reach of the terminal's hang-up, Ctrl-C and Ctrl-Z
            )

    def close(self) -> None:
        self._line.close()

    def stand_by(self, listeners: int) -> bool:
        """Put it on watch, if as many hear it as hear the shield. Discovery can take seconds."""
        if self._listeners < listeners:
            return False
        self._beat()
        return True

    def arm(self, command: Any, centres: bool) -> None:
        """Call it before a moving command is published. A car's stop `centres` or holds."""
        self._frame = command.header.frame_id if hasattr(command, "header") else ""
        holds, self._moving = hasattr(command, "drive") and not centres, True
        self._angle = command.drive.steering_angle if holds else 0.0
        self._beat()
        self._timer.reset()

    def disarm(self) -> None:
        """Call it after a stop has been published."""
        if self._moving:
            self._moving = False
            self._beat()
            self._timer.cancel()

    def _now(self) -> float:
        return float(self._node.get_clock().now().nanoseconds * 1e-9)

    def _beat(self) -> None:
        with suppress(OSError):  # `look` replaces a guard that has gone
            self._line.send(
                _BEAT.pack(self._now(), self._moving, self._angle) + self._frame.encode()
            )

    def look(self) -> None:
        """Hear what the guard has to say, and start another if it has ended."""
        with suppress(OSError):
            while word := self._line.recv(16):
                self._running = self._has_run = True
                self._listeners = int(word) if word.isdigit() else math.inf
                if word == _FIRED:
                    self.stops += 1
                    self._node.get_logger().warning("the shield hung; its guard stopped the robot")
        if self._process.poll() is None:
            return
        if not self._has_run:
            raise ShieldError(f"the guard did not start (exit code {self._process.returncode})")
        self._running = False
        if time.monotonic() > self._started + RETRY:
            self.close()
            self._start()

    def findings(self) -> list[Finding]:
        detail = "the guard has ended, so nothing stops the base if the shield dies"
        return [] if self._running else [Finding("no_guard", detail, "it is being started again")]


class _Watch:
    """The guard's end."""

    def __init__(self, line: socket.socket, output: Any, message: Any, period: float) -> None:
        self._line, self._output, self._message, self._period = line, output, message, period
        self._moving, self._open = False, True
        self._clock_offset = 0.0

    def connect(self, shield_time: float) -> None:
        """Join in the zeros of the start, and say how many hear them, until the first beat."""
        self._clock_offset = shield_time - time.monotonic()
        end = time.monotonic() + DISCOVERY
        while not select.select([self._line], [], [], 0.05)[0] and time.monotonic() < end:
            listeners = self._output.get_subscription_count()
            self._send_zero()
            if self._output.wait_for_all_acked(Duration(seconds=0.1)):
                self._say(str(listeners).encode())

    def _send_zero(self) -> None:
        now = time.monotonic() + self._clock_offset
        self._output.publish(common.write_command(self._message, now, 0.0, 0.0))

    def run(self) -> None:
        self._say(_READY)
        while self._open:
            heard = self._hear(PATIENCE * self._period if self._moving else None)
            if self._moving and not heard:
                self._stop_the_base()

    def _say(self, word: bytes) -> None:
        with suppress(OSError):  # the shield may be dead
            self._line.send(word, socket.MSG_DONTWAIT)

    def _hear(self, seconds: float | None) -> bool:
        """Wait for a beat. False if none comes in time, or the line closes."""
        if not select.select([self._line] if self._open else [], [], [], seconds)[0]:
            return False
        try:
            beat = self._line.recv(4096)
        except ConnectionResetError:  # it died before it had read all that we said
            beat = b""
        if not beat:
            self._open = False
            return False
        now, self._moving, angle = _BEAT.unpack_from(beat)
        if hasattr(self._message, "drive"):
            self._message.drive.steering_angle = angle
        self._clock_offset = now - time.monotonic()
        if hasattr(self._message, "header"):
            self._message.header.frame_id = beat[_BEAT.size :].decode(errors="ignore")
        return True

    def _stop_the_base(self) -> None:
        """Then go quiet, so that a mux or another shield can take over."""
        self._moving, end = False, time.monotonic() + REPEAT
        self._say(_FIRED)
        while time.monotonic() < end:
            self._send_zero()
            if self._hear(self._period):
                return


def main() -> None:
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    name, namespace, topic, types, period, shield_time, first = json.loads(sys.argv[1])
    # The shield's ROS arguments give the enclave. Its remappings are in the job already.
    rclpy.init(args=sys.argv[1:], signal_handler_options=SignalHandlerOptions.NO)
    node = Node(
        name,
        namespace=namespace,
        use_global_arguments=False,
        enable_rosout=False,
        start_parameter_services=False,
    )
    kind, line = common.command_type(*types), socket.socket(fileno=0)
    output = common.publisher(node, kind, topic, common.SEND)
    # Let go of the shield's terminal or pipe: whoever started it may wait for that to close.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    watch = _Watch(line, output, kind(), period)
    if first:  # a later guard may find the robot moving
        watch.connect(shield_time)
    watch.run()
    node.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
