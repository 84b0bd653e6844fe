"""`handful export`."""

from argparse import Namespace

from .predict import predictor_from


def main(arguments: Namespace) -> None:
    predictor_from(arguments).export(arguments.out, fallback=arguments.fallback)
    print(f"Wrote {arguments.out} ({arguments.out.stat().st_size / 1e6:.1f} MB).")
