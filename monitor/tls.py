"""Telling a certificate that is not trusted from other failures to connect."""

import ssl


def is_certificate_error(error: BaseException | None) -> bool:
    """HTTP clients wrap it in an error of their own, whose text may hold a secret."""
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__context__
    return error is not None
