"""Damage sources: any topic, with a rule on one of its fields."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from crl_shield.errors import InputError
from crl_shield.profile import DamageSource


def message_class(name: str) -> Any:
    """For `package/msg/Type`, or `package/Type`."""
    try:
        return getattr(import_module(f"{name.split('/')[0]}.msg"), name.split("/")[-1])
    except (ImportError, AttributeError, ValueError):
        raise InputError(f"damage.type: no message type {name} is installed") from None


class DamageRule:
    def __init__(self, source: DamageSource) -> None:
        self.source, self.message_type = source, message_class(source.type)
        self.heard = False
        self._path = source.field.split(".")
        # Checked now, because a misspelt field would otherwise read as "no damage".
        kind = self.message_type
        for name in self._path:
            known = kind.get_fields_and_field_types() if kind else {}
            if name not in known:
                raise InputError(f"damage.field: no {name!r} in {source.type} here; has {[*known]}")
            element = known[name].removeprefix("sequence<").split(",")[0].split("[")[0].rstrip(">")
            kind = message_class(element) if "/" in element else None
        if kind:
            raise InputError(f"damage.field: {source.field} is a message; name one of its fields")
        if any(isinstance(value, str) != ("string" in element) for value in source.values):
            raise InputError(f"damage.values: {source.field} holds values of type {element}")

    def __call__(self, message: Any) -> bool:
        """Whether the message reports damage."""
        self.heard = True
        values = self.source.values
        return any(leaf in values if values else leaf for leaf in _leaves(message, self._path))


def _leaves(value: Any, path: Sequence[str]) -> Iterator[Any]:
    if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str):
        for item in value:
            yield from _leaves(item, path)
    elif path:
        yield from _leaves(getattr(value, path[0]), path[1:])
    else:
        yield value
