"""Failures that are the user's to mend. Their messages name the cause and the way out."""


class InputError(ValueError):
    """Unusable input or settings. The command exits with status 2."""


class TransportError(RuntimeError):
    """A broker or a disk let us down. The command exits with status 1."""
