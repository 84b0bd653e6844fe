"""New domains.

One model of three datasets answers tasks of the 2022 edition's shapes from three others.
"""

from common import Options
from suites import NEW_DOMAINS
from .meta_learning import compare

PARTS = "default", "metadelta", "easyfsl"


def print_tables(options: Options, parts: list[str]) -> None:
    compare(options, parts, [NEW_DOMAINS])
