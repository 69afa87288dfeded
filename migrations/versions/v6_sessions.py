"""Signed-in browsers."""

revision = "6"
down_revision = "5"


def upgrade() -> None:
    pass
