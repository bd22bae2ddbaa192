"""A private CA without a key usage, under the strict verification of Python 3.13."""

import ssl
import subprocess

import pytest

from spamfilter.doctor.network import next_hop
from spamfilter.errors import UnavailableError
from spamfilter.mailboxes.imap_account import Url, _explained
from spamfilter.settings.schema import ProxySettings, Settings
from tests.support.product import free_address
from tests.support.smtp import Sink


def test_relay_doctor_and_imap_advise_a_key_usage(tmp_path, monkeypatch, start, caplog):
    common = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for options in (
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        "-subj /CN=hop -keyout hop.key -out hop.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
        " -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{common} {options}".split(), cwd=tmp_path, check=True, capture_output=True)
    server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context(cafile=tmp_path / "ca.pem")
    server.load_cert_chain(tmp_path / "hop.pem", tmp_path / "hop.key")
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr("spamfilter.proxy.tls.client_context", lambda _: client)
    rig = start(Sink(tls=server), relay_tls=True)
    assert rig.client().ask("MAIL FROM:<a@x>").startswith("451")
    assert "keyUsage=" in caplog.text
    settings = Settings(proxy=ProxySettings(relay=rig.sink.address, relay_tls=True))
    assert "keyUsage=" in str(list(next_hop(free_address(), settings, 5)))
    error = ssl.SSLCertVerificationError()
    error.verify_code, error.verify_message = 92, "CA cert does not include key usage extension"
    with pytest.raises(UnavailableError, match="keyUsage="), _explained(Url("imaps", "a", "127.0.0.1", 1, "INBOX")):
        raise error
