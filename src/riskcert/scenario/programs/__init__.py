"""Scenario programs as files: in words, or in Scen-Opt's matrices."""

import lazy_loader

# The names stand in __init__.pyi, and load on first use: CVXPY takes a second to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
