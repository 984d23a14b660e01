"""Errors that are meant for a person: each names the thing, the cause and the way out."""


class FramesiftError(Exception):
    """The job cannot go on."""


class UsageError(FramesiftError):
    """A command, a setting or an input file is wrong."""


class StorageError(FramesiftError):
    """A disk or bucket failed. The same call may work later."""


class LeaseLostError(StorageError):
    """Another job has taken OUT over, so this one may change nothing more."""


class VideoError(FramesiftError):
    """One video or archive cannot be read, and will stay that way until it changes."""
