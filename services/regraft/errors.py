"""The one error that users are meant to read."""


class RegraftError(Exception):
    """Bad input or a bad set-up. The message names the cause and, where there is one, the fix."""


class Fenced(RegraftError):  # noqa: N818
    """Another process has taken this one's place."""


class Unavailable(RegraftError):  # noqa: N818
    """Something that a part reads has failed, and may come back. No message is to blame."""
