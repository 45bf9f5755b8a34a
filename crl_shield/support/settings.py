"""Settings declared once, as dataclass fields with a unit, bounds and a meaning.

Profiles, maps and node parameters are all checked by `parse`.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import MISSING, Field, field, fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from reprlib import repr as brief
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import yaml

from crl_shield.support.errors import InputError

T = TypeVar("T")
Interval = tuple[float, float]
"""Lowest and highest value; one number stands for both."""

MAX_YAML_BYTES = 1 << 16
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*?)\s*")


def setting(
    meaning: str,
    default: Any = MISSING,
    *,
    unit: str = "",
    bounds: Interval = (-math.inf, math.inf),
    choices: tuple[Any, ...] = (),
) -> Any:
    metadata = {"meaning": meaning, "unit": unit, "bounds": bounds, "choices": choices}
    return field(default=default, metadata=metadata)


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise InputError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, limit: int = MAX_YAML_BYTES) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
        if len(content) > limit:
            raise InputError(f"larger than the limit of {limit >> 10} KiB")
        return yaml.load(content, _Loader)
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def parse(cls: type[T], values: Any, prefix: str = "") -> T:
    """Build the dataclass `cls` from a mapping, or raise with the offending key's name."""
    if not isinstance(values, Mapping):
        raise InputError(f"{prefix[:-1] or 'top level'}: expected keys, got {brief(values)}")
    declared: dict[str, Field[Any]] = {f.name: f for f in fields(cls) if f.metadata}  # type: ignore[arg-type]
    for key in values:
        if key not in declared:
            near = get_close_matches(str(key).lower(), declared, 1)
            hint = f"did you mean {near[0]}?" if near else f"known: {', '.join(declared)}"
            raise InputError(f"{prefix}{key}: unknown key; {hint}")
    parsed = {}
    for name, spec in declared.items():
        if values.get(name) is not None:
            parsed[name] = _convert(spec.type, values[name], spec.metadata, prefix + name)
        elif spec.default is MISSING or name in values:
            raise InputError(f"{prefix}{name}: missing ({spec.metadata['meaning']})")
    return cls(**parsed)


def _convert(kind: Any, value: Any, rules: Mapping[str, Any], key: str) -> Any:
    if isinstance(kind, UnionType):
        kind = get_args(kind)[0]
    if isinstance(kind, type) and is_dataclass(kind):
        return parse(kind, value, f"{key}.")
    if get_origin(kind) is tuple:
        return _convert_list(kind, value, rules, key)
    if kind in (int, float):
        value = _number(kind, value, rules, key)
    elif kind is not Any and not isinstance(value, kind):
        expected = "true or false" if kind is bool else "text"
        raise InputError(f"{key}: expected {expected}, got {brief(value)}")
    if rules["choices"] and value not in rules["choices"]:
        raise InputError(f"{key}: {value!r} is not one of {', '.join(map(str, rules['choices']))}")
    return value


def _convert_list(kind: Any, value: Any, rules: Mapping[str, Any], key: str) -> tuple[Any, ...]:
    item = get_args(kind)[0]
    if not isinstance(value, list | tuple):
        if item == Interval:
            raise InputError(f"{key}: expected a list of [from, to] pairs, got {brief(value)}")
        return (_convert(item, value, rules, key),) * (2 if kind == Interval else 1)
    if item == Interval and not all(isinstance(pair, list | tuple) for pair in value):
        value = [value]
    items = tuple(_convert(item, each, rules, f"{key}[{i}]") for i, each in enumerate(value))
    if kind == Interval and (len(items) != 2 or items[0] > items[1]):
        raise InputError(f"{key}: expected [lowest, highest], got {brief(value)}")
    return items


def _number(kind: type, value: Any, rules: Mapping[str, Any], key: str) -> Any:
    """A number, which may be followed by the setting's own unit, or by `deg` for an angle."""
    unit, (low, high) = rules["unit"], rules["bounds"]
    quantity = _QUANTITY.fullmatch(str(value)) if isinstance(value, str | int | float) else None
    degrees = {"rad": ("deg", "°"), "rad/s": ("deg/s", "°/s")}.get(unit, ())
    if quantity is None or quantity[2] not in ("", unit, *degrees):
        raise InputError(f"{key}: expected a number{unit and ' in ' + unit}, got {brief(value)}")
    number = math.radians(float(quantity[1])) if quantity[2] in degrees else float(quantity[1])
    if not (math.isfinite(number) and low <= number <= high):
        raise InputError(f"{key}: {value} is outside {low:g} to {high:g} {unit}".rstrip())
    if kind is int and not number.is_integer():
        raise InputError(f"{key}: expected a whole number, got {value}")
    return kind(number)
