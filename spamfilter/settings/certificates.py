"""Advice for certificates that only strict X.509 verification refuses, the default since Python 3.13."""

import ssl

_ADVICE_BY_VERIFY_CODE = {  # X509_V_ERR_* in OpenSSL's x509_vfy.h
    85: "reissue the server's certificate with authorityKeyIdentifier=keyid",
    86: "reissue the CA certificate with subjectKeyIdentifier=hash",
    89: "reissue the CA certificate with basicConstraints=critical,CA:TRUE",
    92: "reissue the CA certificate with keyUsage=critical,keyCertSign,cRLSign",
}


def get_certificate_advice(error: BaseException) -> str | None:
    """Return the fix if `error` is a strict verification failure, which no CA file or host name setting resolves."""
    if isinstance(error, ssl.SSLCertVerificationError) and (advice := _ADVICE_BY_VERIFY_CODE.get(error.verify_code)):
        return f"{advice}, which Python 3.13 and later require"
    return None
