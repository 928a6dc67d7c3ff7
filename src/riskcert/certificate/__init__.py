"""Frozen records of what was certified, and their JSON."""

from riskcert.certificate.claim import Claim as Claim
from riskcert.certificate.claim import certify as certify
from riskcert.certificate.display import confidence_text as confidence_text
from riskcert.certificate.display import risk_text as risk_text
from riskcert.certificate.estimate import Estimate, MeanEstimate
from riskcert.certificate.loading import load_certificate
from riskcert.certificate.loading import read_certificate as read_certificate
from riskcert.certificate.mean_risk import MeanRiskCertificate
from riskcert.certificate.private import PrivateCertificate
from riskcert.certificate.record import Certificate
from riskcert.certificate.record import Theorem as Theorem
from riskcert.certificate.rows import Rows
from riskcert.certificate.wording import INDEPENDENCE as INDEPENDENCE
from riskcert.certificate.wording import Wording as Wording

__all__ = [
    "Certificate",
    "Estimate",
    "MeanEstimate",
    "MeanRiskCertificate",
    "PrivateCertificate",
    "Rows",
    "load_certificate",
]
