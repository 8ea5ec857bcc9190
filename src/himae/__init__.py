"""HiMAE: an open masked autoencoder for wrist PPG. A research tool, not a medical device."""

import lazy_loader

from himae.errors import naming_extras

__version__ = "0.3.0"

# The names in __init__.pyi are imported on first use, so that nobody waits for PyTorch without need.
_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = naming_extras()(_import_name)
