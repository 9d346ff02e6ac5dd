"""The errors that a user can mend."""


class UserError(ValueError):
    """A mistake in the user's input. Its message names the cause, the place and the way out.

    The command line prints it without a traceback and exits with status 2.
    """


class UnavailableError(Exception):
    """A broker or database cannot be reached now. The message holds no secret."""


class StoppedError(Exception):
    """Long work was told to stop, and has left off where nothing is lost."""
