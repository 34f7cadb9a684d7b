"""The networks, their pretrained weights, and the cut into trunk and head."""

from octkeras.quiet import import_tensorflow

import_tensorflow()
