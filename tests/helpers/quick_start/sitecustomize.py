"""Run by each interpreter that a test starts.

A third of a short process's life goes on searching the objects of torch, TensorFlow or Ray for
garbage: again and again as they are imported, and once more as it ends.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
