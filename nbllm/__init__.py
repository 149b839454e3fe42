"""Language models in your notebook."""

import lazy_loader

# Names load at first use, which keeps `%load_ext nbllm` to a few milliseconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
