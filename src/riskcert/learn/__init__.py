"""Pick-to-Learn around any learner: estimators, networks, Gaussian processes and regions."""

import lazy_loader

# The names stand in __init__.pyi, and load on first use: some take a second to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("TorchLearner")  # "import *" must work without PyTorch.
