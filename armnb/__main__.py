import sys

from armnb.cli import main

sys.exit(main())
