class Error(RuntimeError):
    """A file, a device or a library failed. The message is the command's."""

    __module__ = "framepipe"


class UsageError(Error, ValueError):
    """A setting or an argument is wrong."""

    __module__ = "framepipe"
