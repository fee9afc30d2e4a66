"""The two ways in which a figure is not had."""


class BenchError(Exception):
    """A failure to show to the user as it is."""


class Unavailable(Exception):
    """A contender lacks what a case needs, which is no failure."""
