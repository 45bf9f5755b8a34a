"""Damage sources: any topic, with a rule on one of its fields."""

from importlib import import_module
from typing import Any

from crl_shield.robot.profile import DamageSource
from crl_shield.robot.readers import is_damage
from crl_shield.support.errors import InputError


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
        # Checked now, because a misspelt field would otherwise read as "no damage".
        kind = self.message_type
        for name in source.field.split("."):
            known = kind.get_fields_and_field_types() if kind else {}
            if name not in known:
                raise InputError(f"damage.field: no {name!r} in {source.type} here; has {[*known]}")
            element = known[name].removeprefix("sequence<").split(",")[0].split("[")[0].rstrip(">")
            kind = message_class(element) if "/" in element else None
        if kind:
            raise InputError(f"damage.field: {source.field} is a message; name one of its fields")
        if any(isinstance(value, str) != ("string" in element) for value in source.values):
            raise InputError(f"damage.values: {source.field} holds values of type {element}")

    def hears(self, topic: str, kind: str) -> bool:
        """Whether this is its topic, in any namespace."""
        named = topic.endswith("/" + self.source.topic.lstrip("~/"))
        return named and kind.endswith(f"/{self.message_type.__name__}")

    def __call__(self, message: Any) -> bool:
        """Whether the message reports damage."""
        self.heard = True
        return is_damage(message, self.source)
