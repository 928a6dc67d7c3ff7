"""What riskcert saves: each format's version and migrations, and atomic writes."""

from riskcert.formats.versions import (
    CERTIFICATE,
    DESIGN,
    LEDGER,
    MEAN_RISK_CERTIFICATE,
    MODEL,
    MONITOR,
    PRIVATE_CERTIFICATE,
    RECIPE,
    REGION,
    RELEASE,
    RULE,
    TIGHTNESS,
    TRACKER,
    TRACKING_CERTIFICATE,
    Format,
)

__all__ = [
    "CERTIFICATE",
    "DESIGN",
    "LEDGER",
    "MEAN_RISK_CERTIFICATE",
    "MODEL",
    "MONITOR",
    "PRIVATE_CERTIFICATE",
    "RECIPE",
    "REGION",
    "RELEASE",
    "RULE",
    "TIGHTNESS",
    "TRACKER",
    "TRACKING_CERTIFICATE",
    "Format",
]
