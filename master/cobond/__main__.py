"""`python -m cobond`."""

import sys

from cobond.cli import main

if __name__ == "__main__":
    sys.exit(main())
