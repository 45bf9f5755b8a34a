"""`crl-shield calibrate`"""

import sys
from argparse import Namespace
from pathlib import Path

from crl_shield.calibration.calibrate import Calibration
from crl_shield.cli.inspect import describe
from crl_shield.cli.main import Report
from crl_shield.cli.output import writable
from crl_shield.robot.profile import Profile, load_profile
from crl_shield.support.errors import InputError, ShieldError, require
from crl_shield.support.resources import is_built_in


def run(args: Namespace) -> Report:
    profile = load_profile(args.robot)
    own = profile.own_barrier
    output = writable(
        args.output or (Path(own.name) if is_built_in(args.robot) else own), args.force
    )
    progress = writable(output.with_suffix(".calibration.npz"), replace=True)
    require("ros", "rclpy")
    from crl_shield.nodes.real_robot import RealRobot

    calibration = Calibration(profile, progress, args.restart)
    if made := calibration.progress.count:
        _say(f"going on from the {made} stops in {progress}; on another floor, pass --restart")
    if not args.yes:
        _confirm(profile, args)
    try:
        with RealRobot(calibration.shield, args.namespace) as robot:
            result = calibration.run(robot, args.minutes, args.within, _say)
    except (KeyboardInterrupt, ShieldError) as error:
        if calibration.progress.count == made:
            raise
        kept = f"the stops so far are in {progress}, and the same command without --restart goes on"
        if isinstance(error, KeyboardInterrupt):
            raise KeyboardInterrupt(kept) from None
        raise ShieldError(f"{error}; {kept}") from error
    result.barrier.save(output)

    values, text, _ = describe(result.barrier)
    lines = [text, *(f"tried           {motion}" for motion in result.tried)]
    lines += [f"REFUSED from    {motion}: {why}" for motion, why in result.refused.items()]
    lines.append(f"measured {result.stops} stops in {result.seconds:.0f} s and saved to {output}")
    values |= {"tried": result.tried, "refused": result.refused, "stops": result.stops}
    values |= {
        "seconds": round(result.seconds, 1),
        "output": str(output),
        "progress": str(progress),
    }
    return Report(values, "\n".join(lines))


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _confirm(profile: Profile, args: Namespace) -> None:
    limits = profile.limits
    _say(
        f"{profile.name} is about to DRIVE BY ITSELF and brake hard, at up to {limits.speed:g} m/s "
        f"and {limits.angular:g} rad/s,\nfor up to {args.minutes:g} minutes and within "
        f"{args.within:g} m of where it stands. Clear that floor of people, and of\nall that its "
        "sensors cannot see: glass, low things, stairs. Keep the emergency stop in reach.\n"
        "Ctrl-C ends it too. Start? [y/N]"
    )
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("not confirmed, so the robot has not moved: answer `y`, or pass --yes")
