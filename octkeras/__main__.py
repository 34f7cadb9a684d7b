import sys

from octkeras.cli import main

sys.exit(main())
