"""Import matplotlib inside a user's program, whatever backend its surroundings name."""

import contextlib
import os
import sys


def import_matplotlib() -> None:
    """A notebook sets MPLBACKEND for all that it starts, and matplotlib refuses to be imported in
    an environment that lacks that backend. Our figures need none. The user's stays where it works.
    """
    if "matplotlib" in sys.modules or not (backend := os.environ.get("MPLBACKEND")):
        return
    del os.environ["MPLBACKEND"]
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with contextlib.suppress(ValueError):
        matplotlib.rcParams["backend"] = backend
