"""Python's garbage collector, for a process that declares a stack."""

import atexit
import gc
from functools import cache


@cache
def collect_less_often() -> None:
    """The SDKs' classes and the resources all stay alive, so collecting at the usual rate finds next to nothing."""
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)  # Spares the collection at exit.
