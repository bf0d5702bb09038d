"""Defines the messages between the driver and a worker, which travel as one JSON object a line.

The driver is autotune's main process, and imports no other worker package. It writes a job to the
worker's standard input, and reads events back. Every job's last event is `Done` or `Failed`.
"""

# ruff: noqa: F403
from .devices import *
from .failures import *
from .footprint import *
from .inputs import *
from .models import *
from .probing import *
from .wire import *
