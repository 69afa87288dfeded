"""Saying what was left out of a file that was otherwise read."""

import logging


def warn(text: str) -> None:
    """Unless the program has set up logging, this goes to standard error."""
    logging.getLogger("holdpace.importers").warning("warning: %s", text)
