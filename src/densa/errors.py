"""The error and the warning that densa raises on purpose."""


class DensaError(ValueError):
    """Bad input. The message is one line that says what is wrong, where, and what to do."""


class DensaWarning(UserWarning):
    """The job went on, but the user should know something about its result."""
