"""Jobs, agents, forges and pull requests."""

revision = "5"
down_revision = "4"


def upgrade() -> None:
    pass
