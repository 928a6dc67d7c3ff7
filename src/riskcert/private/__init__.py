"""Differentially private classifiers and regression rules, with a certified error rate."""

import lazy_loader

# The names stand in __init__.pyi, and load on first use: some take a second to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("RULE_FILE")  # Plumbing.
