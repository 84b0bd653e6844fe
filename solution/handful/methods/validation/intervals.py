"""95% intervals of a share and of a mean."""

import math

import numpy as np

from handful.core.arrays import Floats

Z = 1.96


def wilson(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval. SciPy's takes only whole counts."""
    slack = Z**2 / count
    centre = (share + slack / 2) / (1 + slack)
    arm = math.sqrt(slack * share * (1 - share) + slack**2 / 4) / (1 + slack)
    return float(centre - arm), float(centre + arm)


def standard_error(shares: Floats) -> float:
    """Of their mean. One alone could be anything."""
    return float(shares.std(ddof=1) / np.sqrt(len(shares))) if len(shares) > 1 else 1.0


def student(shares: Floats) -> float:
    """Half the width of Student's interval for their mean."""
    from scipy.special import stdtrit  # Slow to import.

    return min(1.0, float(stdtrit(max(1, len(shares) - 1), 0.975)) * standard_error(shares))
