"""The errors that a user can mend, and the warnings that one should read."""


class UserError(ValueError):
    """A mistake in the user's input. Its message names the cause, the place and the way out.

    The command line prints it without a traceback and exits with status 2.
    """


class EstimateWarning(UserWarning):
    """What a command would remark on its rows, for whoever calls a function that gives frames."""


class UnavailableError(Exception):
    """A broker or database cannot be reached now. The message holds no secret."""


class StoppedError(Exception):
    """Long work was told to stop, and has left off where nothing is lost."""


def missing_extra(cause: str, extra: str) -> UserError:
    """For an optional dependency that is not installed."""
    return UserError(f'{cause}. In the project\'s folder, run: pip install ".[{extra}]"')
