"""The entry point that a MetaDL host imports."""

import sys
from pathlib import Path

# Hosts put this folder last on the path, where an installed copy of Handful would win.
sys.path.insert(0, str(Path(__file__).resolve().parent))

from handful.hosts.metadl import MyLearner, MyMetaLearner

__all__ = ["MyLearner", "MyMetaLearner"]
