"""The roles that a token can have."""

from enum import StrEnum


class Role(StrEnum):
    """What a token may do. Each role includes those before it."""

    read = "read"
    upload = "upload"
    runner = "runner"
    admin = "admin"

    def includes(self, other: "Role") -> bool:
        order = list(Role)
        return order.index(self) >= order.index(other)
