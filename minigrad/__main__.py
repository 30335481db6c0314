"""`python -m minigrad` is the `minigrad` command."""

from .cli import main

raise SystemExit(main())
