"""The points in a `PointCloud2`, and their times. The message may be rclpy's or a bag's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from crl_shield.messages import MAX_POINTS, Cloud
from crl_shield.support.errors import InputError

DATATYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), start=1))
"""By `PointField.datatype`."""
FLOAT32 = 7
TIME_FIELDS = "time", "t", "timestamp", "time_stamp", "offset_time"
LONGEST_SWEEP = 1.0
"""A point's time that is farther than this from the others is not believed, s."""


def points_of(message: Any) -> np.ndarray:
    """(n, 3), or (rows, columns, 3) if it is organised. Usually a view of the message's data."""
    rows, columns = message.height, message.width
    if not 0 < rows * columns <= MAX_POINTS:  # one that is too large is refused by its shape alone
        return np.broadcast_to(np.float32("nan"), (min(rows * columns, 2**40), 3))
    fields = {field.name: field for field in message.fields}
    if missing := [name for name in "xyz" if name not in fields]:
        raise InputError(f"it has no field {missing[0]}, only {', '.join(fields) or 'none'}")
    x, y, z = axes = [_column(message, fields[name]) for name in "xyz"]
    if any(axis.dtype.kind != "f" for axis in axes):
        raise InputError("its x, y and z are not all FLOAT32 or FLOAT64, so their unit is unknown")
    first, second, third = (fields[name].offset for name in "xyz")
    if x.dtype == y.dtype == z.dtype and x.dtype.isnative and third - second == second - first:
        strides = *x.strides, second - first
        return np.ndarray((*x.shape, 3), x.dtype, message.data, first, strides)
    return np.stack(axes, axis=-1, dtype=np.result_type(*axes).newbyteorder("="))


def times_of(message: Any, stamp: float) -> np.ndarray | None:
    """The seconds from `stamp` until each point was taken; None if the message does not say.

    Velodyne's `time` is in seconds from the stamp, and Ouster's `t` in nanoseconds. `timestamp` is
    absolute: in seconds from Hesai and RoboSense, in nanoseconds from Livox. Forks mix these up, so
    the values decide.
    """
    field = next((each for each in message.fields if each.name in TIME_FIELDS), None)
    if field is None or not 0 < message.height * message.width <= MAX_POINTS:
        return None
    try:
        times = _column(message, field).astype(float)
    except InputError:
        return None
    sample = times.ravel()[:: times.size // 1000 + 1]
    sample = sample[np.isfinite(sample) & (sample != 0)]  # a hole's time is NaN or 0
    if not sample.size or (spread := np.ptp(sample)) == 0:
        return None
    unit = 1e-9 if spread > 1000 else 1.0
    if spread * unit > LONGEST_SWEEP:
        return None
    # A sensor's own clock is neither: then the stamp is taken for the first point's.
    first, origins = (
        sample.min() * unit,
        (stamp, 0.0) if field.name == "timestamp" else (0.0, stamp),
    )
    times *= unit
    times -= next((each for each in origins if abs(first - each) < LONGEST_SWEEP), first)
    return np.where(np.abs(times) < 2 * LONGEST_SWEEP, times, 0).astype(np.float32)


def _column(message: Any, field: Any) -> np.ndarray:
    """One field of every point, as a view."""
    rows, columns, step = message.height, message.width, message.point_step
    if field.datatype not in DATATYPES:
        raise InputError(f"its field {field.name} has the unknown datatype {field.datatype}")
    dtype = np.dtype("<>"[bool(message.is_bigendian)] + DATATYPES[field.datatype])
    if field.offset + dtype.itemsize > step:
        raise InputError(f"its field {field.name} ends after its point_step, {step}")
    size, row = len(message.data), columns * step
    # Drivers leave `row_step` at 0, or at what it was before they cut the cloud down.
    row_step = row if size == rows * row else max(message.row_step, row)
    if size < (needed := (rows - 1) * row_step + row):
        raise InputError(f"its data has {size} bytes, and {columns} × {rows} points need {needed}")
    column = np.ndarray((rows, columns), dtype, message.data, field.offset, (row_step, step))
    return column[0] if rows == 1 else column


def cloud_fields(cloud: Cloud, field: Callable[..., Any]) -> dict[str, Any]:
    """Of a message that is read as `cloud`, but for its header. `field` makes a `PointField`."""
    points, times = cloud.points, cloud.times
    if points.ndim not in (2, 3) or points.shape[-1] != 3:
        values = np.empty((1, 1, 0))
    elif points.size // 3 > MAX_POINTS:  # refused by its shape alone
        values = np.empty((1, MAX_POINTS + 1, 0))
    else:
        values = points if times is None else np.concatenate([points, times[..., None]], axis=-1)
    rows, columns, count = (1, *values.shape)[-3:]
    return {
        "height": rows,
        "width": columns,
        "fields": [
            field(name=name, offset=4 * i, datatype=FLOAT32, count=1)
            for i, name in enumerate(("x", "y", "z", "time")[:count])
        ],
        "is_bigendian": False,
        "point_step": 4 * count,
        "row_step": 4 * count * columns,
        "data": np.ascontiguousarray(values, "<f4").reshape(-1).view(np.uint8),
        "is_dense": False,
    }
