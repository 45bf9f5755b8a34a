"""Builds message packages that have no wheel, with the generators in the ROS wheels."""

import json
import os
import re
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import numpy as np

PACKAGES = {
    "tf2_msgs": {"TFMessage": "sequence<geometry_msgs::msg::TransformStamped> transforms;"},
    "ackermann_msgs": {
        "AckermannDrive": "float steering_angle; float steering_angle_velocity; float speed; "
        "float acceleration; float jerk;",
        "AckermannDriveStamped": "std_msgs::msg::Header header; "
        "ackermann_msgs::msg::AckermannDrive drive;",
    },
}
"""Each message's fields, in IDL."""
SUPPORTS = ["rosidl_typesupport_fastrtps_c", "rosidl_typesupport_introspection_c"]
GENERATORS = {
    "rosidl_generator_type_description": [],
    "rosidl_generator_c": [],
    "rosidl_generator_py": ["--typesupport-impls", "rosidl_typesupport_c"],
    "rosidl_typesupport_c": ["--typesupports", *SUPPORTS],
    **{name: [] for name in SUPPORTS},
}


def build(folder: Path, pkg: str = "tf2_msgs") -> dict[str, str]:
    """Build into an empty `folder`, and return what to add to a child process's environment."""
    if find_spec(pkg):
        return {}
    ros, folder = Path(sys.prefix), folder.resolve()
    package = folder / pkg
    (package / "msg").mkdir(parents=True)
    (package / "__init__.py").touch()
    files, others = [f"msg/{message}" for message in PACKAGES[pkg]], set()
    for message, fields in PACKAGES[pkg].items():
        used = re.findall(r"(\w+)::msg::(\w+)", fields)
        others |= {owner for owner, _ in used} - {pkg}
        idl = "".join(f'#include "{owner}/msg/{kind}.idl"\n' for owner, kind in used)
        idl += f"module {pkg} {{ module msg {{ struct {message} {{ {fields} }}; }}; }};\n"
        (package / f"msg/{message}.idl").write_text(idl)

    def run(*command):
        subprocess.run(command, cwd=folder, check=True)

    for name, options in GENERATORS.items():
        templates = ros / "share" / name / "resource"
        arguments = {
            "package_name": pkg,
            "output_dir": str(package),
            "template_dir": str(templates),
            "idl_tuples": [f"{package}:{file}.idl" for file in files],
            "type_description_tuples": [f"{file}.idl:{package}/{file}.json" for file in files],
            "include_paths": [f"{other}:{ros}/share/{other}" for other in others],
            "target_dependencies": [],
        }
        (folder / "arguments.json").write_text(json.dumps(arguments))
        script = ros / "lib" / name / name
        run(sys.executable, script, "--generator-arguments-file", "arguments.json", *options)
        for header in templates.glob("*.h.in"):
            text = header.read_text().replace("@PROJECT_NAME@", pkg)
            text = text.replace("@PROJECT_NAME_UPPER@", pkg.upper())
            (package / "msg" / header.stem).write_text(text)

    # One library holds everything. Python imports it, and ROS opens it under the other names.
    library = package / f"{pkg}_s__rosidl_typesupport_c.so"
    includes = [folder, sysconfig.get_path("include"), np.get_include(), ros / "include"]
    includes += [path for path in (ros / "include").iterdir() if (path / path.name).is_dir()]
    needed = ["rosidl_generator_c", "rosidl_generator_py", *SUPPORTS]
    run(
        *["gcc", "-shared", "-fPIC", "-o", library, *package.rglob("*.c"), *package.rglob("*.cpp")],
        *[f"-I{path}" for path in includes],
        *[f"-L{ros}/lib", "-lstdc++", "-lfastcdr", "-lrosidl_typesupport_c"],
        *[f"-l{other}__{name}" for other in others for name in needed],
    )
    for name in SUPPORTS:
        (folder / f"lib{pkg}__{name}.so").symlink_to(library)
    return {
        name: os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))
        for name in ("PYTHONPATH", "LD_LIBRARY_PATH")
    }
