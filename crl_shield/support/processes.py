"""Child processes that do not outlive their parent."""

import ctypes
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from crl_shield.support.resources import share

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def die_with_parent() -> None:
    """Have Linux send this process SIGTERM when its parent ends, even by `kill -9`."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def private_ros_environment() -> dict[str, str]:
    """Variables that keep ROS traffic on loopback, in a domain of this process's own."""
    return {
        "ROS_DOMAIN_ID": str(20 + os.getpid() % 80),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": "",
        "ROS_DISCOVERY_SERVER": "",
        **({"ROS_LOCALHOST_ONLY": "1"} if os.environ.get("ROS_DISTRO") == "humble" else {}),
    }


@contextmanager
def node_process(
    name: str, *ros_arguments: str, log: IO[Any] | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `<name>_node` with its shipped parameter file, and end it on leaving."""
    file = share() / f"config/{name}.yaml"
    command = [sys.executable, "-m", f"crl_shield.nodes.{name}_node", "--ros-args"]
    process = subprocess.Popen(
        [*command, "--params-file", str(file), *ros_arguments],
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        preexec_fn=die_with_parent,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(3)
        except subprocess.TimeoutExpired:
            pass
        finally:
            process.kill()
            process.wait()


def parameters(**values: object) -> list[str]:
    """ROS arguments that set parameters. JSON is YAML, and keeps text from being read as more."""
    return [
        word
        for name, value in values.items()
        for word in ("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}")
    ]
