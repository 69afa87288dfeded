"""The ways in which the check of an operator fails."""


class WrongOutputError(Exception):
    """The check failed. The message says how."""


class RaceError(WrongOutputError):
    """The outputs are wrong, but right when the streams are serialised."""
