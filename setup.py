from pathlib import Path

from setuptools import find_packages, setup

NAME = "crl_shield"
INTERFACES = (
    "std-msgs std-srvs geometry-msgs sensor-msgs nav-msgs diagnostic-msgs visualization-msgs"
)
ROS_WHEELS = {  # name: (Kilted, Jazzy)
    "rclpy": ("9.1.2", "7.1.6"),
    "rmw-fastrtps-cpp": ("9.3.3", "8.4.3"),
    **dict.fromkeys(INTERFACES.split(), ("5.5.1", "5.3.6")),
}
BAGS = ["rosbags>=0.10.9", "mcap>=1.6", "zstandard"]
PLAN = ["scipy>=1.8", "pillow>=9.0"]
PLOT = ["matplotlib>=3.6"]
SIM = [*PLAN, *BAGS, "pybullet>=3.2.5", "gymnasium>=1.1", "tqdm>=4.57", *PLOT, "xacro>=2.0"]
TORCH = ["torch>=2.0", "gymnasium>=1.1", "tqdm>=4.57", "tensorboard"]
TOOLS = "pytest pytest-cov pytest-xdist hypothesis pypcd4 ruff mypy types-PyYAML"
ROS = [f"ros-{name}=={kilted}" for name, (kilted, _) in ROS_WHEELS.items()]


def shared(*folders):
    """Install every file below `folders` under share/, in the same layout."""
    return [
        (f"share/{NAME}/{file.parent.as_posix()}", [file.as_posix()])
        for folder in folders
        for file in sorted(Path(folder).rglob("*.*"))
        if "__pycache__" not in file.parts
    ]


setup(
    name=NAME,
    version="0.1.0",
    description="A learned safety layer between any controller and a robot's motors",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    maintainer="The crl_shield maintainers",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed", "bags/report.*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        # colcon.pkg names this hook, which puts `crl-shield` on PATH in a ROS workspace.
        (f"share/{NAME}/hook", ["resource/command_path.dsv"]),
        *shared("launch", "config", "sim"),
    ],
    python_requires=">=3.10",
    install_requires=[
        "numpy>=1.23",
        "numba>=0.60",
        "PyYAML>=5.4",
        "trimesh>=4.0",
        "pycollada>=0.7",
    ],
    extras_require={
        "gym": ["gymnasium>=1.1"],
        "bags": BAGS,
        "ray": ["ray>=2.9"],
        "plan": PLAN,
        "plot": PLOT,
        "sim": SIM,
        "ros": ROS,
        "ros-jazzy": [f"ros-jazzy-{name}=={jazzy}" for name, (_, jazzy) in ROS_WHEELS.items()],
        "demo": [*SIM, *ROS],
        "torch": TORCH,
        "dev": [*TORCH, *TOOLS.split(), "torch==2.13.0", "stable-baselines3", "ray"],
        "bench": ["daqp", "cbfpy", "elastiqp", "stormpy>=2", "ortools", "xuance"],
    },
    entry_points={
        "console_scripts": [
            "crl-shield = crl_shield.cli.main:main",
            "shield_node = crl_shield.nodes.shield_node:main",
            "sim_node = crl_shield.nodes.sim_node:main",
            "dsgda_node = crl_shield.nodes.dsgda_node:main",
            "pdqn_node = crl_shield.nodes.pdqn_node:main",
            "record_node = crl_shield.nodes.record_node:main",
            "replay_node = crl_shield.nodes.replay_node:main",
            "driver_node = crl_shield.nodes.driver_node:main",
        ]
    },
)
