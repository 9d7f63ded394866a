"""`python -m sarekc` is the `sarekc` command."""

import sys

from sarekc.cli.main import main

sys.exit(main())
