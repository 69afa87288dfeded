"""Agents' logs, as they are kept."""

from holdpace.text import cut_middle, strip_colours


def storable(log: str, max_bytes: int) -> str:
    # PostgreSQL keeps no NUL in text.
    return cut_middle(strip_colours(log).replace("\0", " "), max_bytes)
