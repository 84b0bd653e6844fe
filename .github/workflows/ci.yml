name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - run: .ci/run

  # The other tests stop processes with signals, or set limits that only Linux has.
  elsewhere:
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - run: python -m pip install ".[encoders,heic,onnx]" pytest hypothesis psutil
      - run: handful doctor
      - run: python -m pytest tests/test_portable.py tests/methods/heads tests/methods/ensemble tests/methods/validation
