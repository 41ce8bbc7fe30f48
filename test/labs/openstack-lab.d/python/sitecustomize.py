"""Runs first in every Python process of the lab."""

import gc

# The services make many short-lived objects and keep large heaps, so at the
# default threshold they spend much of their time collecting.
gc.set_threshold(100_000)
