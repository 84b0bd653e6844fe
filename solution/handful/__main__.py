"""`python -m handful`, the same as the `handful` command."""

from .cli.main import main

raise SystemExit(main())
