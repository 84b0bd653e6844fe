"""`python -m handful`, the same as the `handful` command."""

from .frontend.cli import main

raise SystemExit(main())
