"""`python -m iterdec`."""

from iterdec.cli import main

raise SystemExit(main())
