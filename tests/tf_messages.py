"""Builds tf2_msgs/msg/TFMessage, which has no wheel, with the generators in the ROS wheels."""

import json
import os
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import numpy as np

IDL = """#include "geometry_msgs/msg/TransformStamped.idl"
module tf2_msgs { module msg {
  struct TFMessage { sequence<geometry_msgs::msg::TransformStamped> transforms; };
}; };
"""
SUPPORTS = ["rosidl_typesupport_fastrtps_c", "rosidl_typesupport_introspection_c"]
GENERATORS = {
    "rosidl_generator_type_description": [],
    "rosidl_generator_c": [],
    "rosidl_generator_py": ["--typesupport-impls", "rosidl_typesupport_c"],
    "rosidl_typesupport_c": ["--typesupports", *SUPPORTS],
    **{name: [] for name in SUPPORTS},
}


def build(folder: Path) -> dict[str, str]:
    """Build into an empty `folder`, and return what to add to a child process's environment."""
    if find_spec("tf2_msgs"):
        return {}
    ros, folder = Path(sys.prefix), folder.resolve()
    package = folder / "tf2_msgs"
    (package / "msg").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "msg/TFMessage.idl").write_text(IDL)

    def run(*command):
        subprocess.run(command, cwd=folder, check=True)

    for name, options in GENERATORS.items():
        templates = ros / "share" / name / "resource"
        arguments = {
            "package_name": "tf2_msgs",
            "output_dir": str(package),
            "template_dir": str(templates),
            "idl_tuples": [f"{package}:msg/TFMessage.idl"],
            "type_description_tuples": [f"msg/TFMessage.idl:{package}/msg/TFMessage.json"],
            "include_paths": [f"geometry_msgs:{ros}/share/geometry_msgs"],
            "target_dependencies": [],
        }
        (folder / "arguments.json").write_text(json.dumps(arguments))
        script = ros / "lib" / name / name
        run(sys.executable, script, "--generator-arguments-file", "arguments.json", *options)
        for header in templates.glob("*.h.in"):
            text = header.read_text().replace("@PROJECT_NAME@", "tf2_msgs")
            text = text.replace("@PROJECT_NAME_UPPER@", "TF2_MSGS")
            (package / "msg" / header.stem).write_text(text)

    # One library holds everything. Python imports it, and ROS opens it under the other names.
    library = package / "tf2_msgs_s__rosidl_typesupport_c.so"
    includes = [folder, sysconfig.get_path("include"), np.get_include(), ros / "include"]
    includes += [path for path in (ros / "include").iterdir() if (path / path.name).is_dir()]
    needed = ["rosidl_generator_c", "rosidl_generator_py", *SUPPORTS]
    run(
        *["gcc", "-shared", "-fPIC", "-o", library, *package.rglob("*.c"), *package.rglob("*.cpp")],
        *[f"-I{path}" for path in includes],
        *[f"-L{ros}/lib", "-lstdc++", "-lfastcdr", "-lrosidl_typesupport_c"],
        *[f"-lgeometry_msgs__{name}" for name in needed],
    )
    for name in SUPPORTS:
        (folder / f"libtf2_msgs__{name}.so").symlink_to(library)
    return {
        name: os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))
        for name in ("PYTHONPATH", "LD_LIBRARY_PATH")
    }
