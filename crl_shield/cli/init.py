"""`crl-shield init`"""

import os
from argparse import Namespace
from pathlib import Path

from crl_shield.cli.main import Report
from crl_shield.cli.output import writable
from crl_shield.robot.profile import load_profile
from crl_shield.robot.urdf import Model
from crl_shield.robot.vendor.description import (
    as_text,
    cover_visuals,
    parse_description,
    read_description,
)
from crl_shield.robot.vendor.draft import draft
from crl_shield.robot.vendor.parameters import read_parameters
from crl_shield.robot.vendor.text import GUESS, guesses, profile_text
from crl_shield.robot.vendor.topics import Heard
from crl_shield.robot.vendor.wheels import free_wheels
from crl_shield.support.atomic import replacing
from crl_shield.support.errors import InputError, require
from crl_shield.support.paths import user_path


def run(args: Namespace) -> Report:
    output = writable(args.output, args.force)
    arguments = dict(each.split(":=", 1) for each in args.files if ":=" in each)
    files = [user_path(each) for each in args.files if ":=" not in each]
    settings = [each for each in files if each.suffix in (".yaml", ".yml")]
    descriptions, settings = [f for f in files if f not in settings], settings + args.params
    if len(descriptions) > 1 or not (descriptions or settings or args.live):
        raise InputError("give one xacro or URDF file, any parameter files, or --live")
    if output.resolve() in [each.resolve() for each in descriptions + settings]:
        raise InputError(f"{output} is one of the inputs: choose another --output")
    parameters = {str(each): read_parameters(each) for each in settings}
    if len({each.name for each in settings}) == len(parameters):
        parameters = {Path(name).name: values for name, values in parameters.items()}

    source = descriptions[0] if descriptions else Path("robot_description")
    model: Model | None = None
    changed, heard = True, list[Heard]()
    if descriptions:
        model, changed = read_description(source, arguments)
    if args.live:
        require("ros", "rclpy")
        from crl_shield.nodes.listening import listen

        heard, text, running = listen(args.namespace, args.seconds)
        if not (heard or text):
            raise InputError(
                f"heard no robot below {args.namespace}: check ROS_DOMAIN_ID and --namespace"
            )
        parameters |= {"the running nodes": running} if running else {}
        model = parse_description(text, source) if model is None and text else model

    copy = output.with_suffix(".expanded.urdf")
    mended, notes = (False, []) if model is None else _mend(model, copy.name)
    urdf = None if model is None else writable(copy, args.force) if changed or mended else source
    found = draft(model, Path(f"{source.name} {urdf.name if urdf else ''}"), parameters, heard)
    found.notes += notes
    found.facts.tell("name", output.stem[:60], "")
    if urdf:
        found.facts.tell("urdf", _seen_from(output, urdf), found.hints.value("chassis"))
    if model is not None and urdf == copy:
        with replacing(copy) as file:
            file.write(as_text(model, copy.absolute().parent).encode())
    inputs = ", ".join([each.name for each in descriptions + settings] + ["topics"] * args.live)
    with replacing(output) as file:
        heading = f"Written by `crl-shield init` from {inputs}. Check each line that says {GUESS}."
        file.write(profile_text(found, heading).encode())
    profile = load_profile(output.absolute())

    guessed, step = guesses(found), "learn" if urdf else "calibrate"
    sensors = [f"{each.section} on {each.topic}" for each in profile.sensors]
    lines = [f"a {profile.drive.kind} base: {found.hints.value('chassis', 'only its footprint')}"]
    lines += [f"sensors: {', '.join(sensors)}", "guessed:"]
    lines += [f"  {key}: {_brief(fact.value)} ({fact.source})" for key, fact in guessed.items()]
    lines += [f"note: {note}" for note in found.notes]
    lines.append(f"wrote {output}. Check its guesses, and run: crl-shield {step} {output}")
    values = {
        "output": str(output),
        "urdf": profile.urdf,
        "kind": profile.drive.kind,
        "wheels": profile.drive.driven,
        "sensors": [
            {"type": s.section, "topic": s.topic, "frame": s.frame} for s in profile.sensors
        ],
        "guesses": {key: fact.value for key, fact in guessed.items()},
        "notes": found.notes,
    }
    return Report(values, "\n".join(lines))


def _mend(model: Model, copy: str) -> tuple[bool, list[str]]:
    """Whether it had to be changed, and notes on that."""
    freed, (covered, unknown) = free_wheels(model), cover_visuals(model)
    notes = [
        (freed, f"{copy} lets these joints turn freely"),
        (covered, f"{copy} takes the visual shapes of these links for collision shapes"),
        (unknown, "the footprint may leave out these links, which have no shape that can be read"),
    ]
    return bool(freed or covered), [f"{note}: {', '.join(names)}" for names, note in notes if names]


def _brief(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _seen_from(profile: Path, file: Path) -> str:
    """Relative if they are near each other, and so likely to be moved together."""
    relative = os.path.relpath(file.resolve(), profile.resolve().parent)
    return relative if relative.count("../") < 2 else str(file.resolve())
