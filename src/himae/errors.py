"""The errors that himae raises. Each message names the cause and the remedy."""


class HimaeError(Exception):
    """Base of every error that a user can act on."""


class InputError(HimaeError, ValueError):
    """A file or array cannot be used as it is."""


class UsageError(HimaeError, ValueError):
    """An option has a value that cannot work, whatever the input."""
