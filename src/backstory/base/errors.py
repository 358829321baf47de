"""Errors whose message is written for the user."""


class BackstoryError(Exception):
    """Something that the user can put right. The message names the cause."""


class NotFound(BackstoryError):
    """No item has the id or name that was given."""


class ModelError(BackstoryError):
    """The model server gave no usable answer."""


class Unreachable(ModelError):
    """No model server answers."""


class Cancelled(ModelError):
    """A model call was stopped because its answer is no longer wanted."""


def explain(error: BaseException) -> str:
    """One line for any error, including those that we did not foresee."""
    if isinstance(error, BackstoryError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
