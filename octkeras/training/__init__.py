"""Input pipeline, losses, fitting, boosting, tuning and distribution."""

from octkeras.quiet import import_tensorflow

import_tensorflow()
