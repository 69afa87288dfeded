"""Warning of what was left out of a file that was otherwise read."""

import logging


def warn(text: str) -> None:
    """Log a warning. Unless the program has set up logging, it goes to standard error."""
    logging.getLogger("holdpace.importers").warning("warning: %s", text)
