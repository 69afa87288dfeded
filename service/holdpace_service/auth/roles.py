from enum import StrEnum


class Role(StrEnum):
    """Each role may do all that the ones before it may."""

    read = "read"
    upload = "upload"
    runner = "runner"
    admin = "admin"

    def includes(self, other: "Role") -> bool:
        order = list(Role)
        return order.index(self) >= order.index(other)
