import pytest

from spamfilter.engine.reading import fields_of
from tests.milter.test_wire import converse
from tests.support.milter import commands, connection, offer, strings


@pytest.mark.parametrize(
    ("tls", "login", "protocol"),
    [("", "", "ESMTP"), ("TLSv1.3", "", "ESMTPS"), ("", "al", "ESMTPA"), ("TLSv1.3", "al", "ESMTPSA")],
)
def test_route_names_the_client_and_the_protocol(tls, login, protocol):
    session = [(b"D", b"C" + strings("j", "mx.example", "v", "Postfix 3.7.11")), connection("2001:db8::7")]
    session += [(b"D", b"H" + strings("{tls_version}", tls)), (b"H", strings("a;\r\nb"))]
    ((raw, _),), _ = converse([offer(), *session, *commands(b"Subject: a\r\n\r\nb\r\n", login=login)])
    expected = (
        f"from a???b (client.example [IPv6:2001:db8::7]) by mx.example (Postfix) with {protocol} for <b@example.org>"
    )
    assert fields_of(raw, "[SPAM]").route.split() == expected.split()
