"""Run every study of a kind of claim, or those named: ``python -m benchmarks.claims [name ...]``"""

import sys
from importlib import import_module
from pathlib import Path

names = [path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))]
for name in sys.argv[1:] or names:
    import_module(f"benchmarks.claims.{name}").main()
