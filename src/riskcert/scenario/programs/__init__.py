"""Scenario programs as files: in words, in Scen-Opt's matrices, or as MPS and LP models."""

import lazy_loader

# The names stand in __init__.pyi, and load on first use: CVXPY takes a second to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
