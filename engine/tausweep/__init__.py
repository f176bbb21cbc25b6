"""tausweep's public API, which `__init__.pyi` lists. Every other module is private."""

import lazy_loader

# Names load on first use, so that `tausweep --help` does not wait for Arrow or aiohttp.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
