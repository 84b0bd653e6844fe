"""`handful export`: writes a predictor as an ONNX file."""

from argparse import Namespace

from handful.cli.predictors import predictor_from


def main(arguments: Namespace) -> None:
    predictor_from(arguments).export(arguments.out, fallback=arguments.fallback)
    print(f"Wrote {arguments.out} ({arguments.out.stat().st_size / 1e6:.1f} MB).")
