"""The milter scores the tokens of the message that real Postfix delivers."""

import asyncio
import smtplib
import subprocess
from functools import partialmethod

import pytest

from spamfilter import Filter
from spamfilter.doors.site import Site
from spamfilter.engine.reading import fields_of
from spamfilter.milter import MilterDoor
from spamfilter.settings.schema import Settings
from tests.proxy.rig import FakeJudge
from tests.servers.site import A_HAM, A_SPAM
from tests.support.postfix import Postfix
from tests.support.product import crlf, run_json
from tests.test_doors_agree import mixtures, probability


@pytest.mark.parametrize("recipients", [["b@example.org"], ["b@example.org", "c@example.org"]])
def test_milter_probability_equals_that_of_the_delivered_message(build, trained, recipients):
    site = build("milter", autolearn={"enabled": False})

    def deliver(raw):
        assert site.send(raw, recipients).startswith("250")
        return site.delivered()[-1]

    with Filter.open(trained) as library:  # Give the route's tokens a weight.
        library.learn(deliver(A_SPAM.replace(b"Subject:", b"Subject: again")), "spam")
        library.learn(
            b"Received: from other by other with SMTP\r\n" + A_HAM.replace(b"Subject:", b"Subject: again"), "ham"
        )
    delivered = [deliver(crlf(raw)) for raw in mixtures()]
    expected = [run_json("check", "--store", trained, stdin=raw)[0]["probability"] for raw in delivered]
    assert any(0.01 < value < 0.99 for value in expected)
    assert list(map(probability, delivered)) == [f"{value:.4f}" for value in expected]


@pytest.mark.parametrize("parameter", ["", " SMTPUTF8"])
def test_scored_route_equals_the_delivered_one_over_tls(build, monkeypatch, tmp_path, parameter):
    command = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=mx -keyout mx.key -out mx.pem"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    main = "smtpd_tls_security_level = may\nsmtputf8_enable = yes\n"
    main += f"smtpd_tls_chain_files = {tmp_path}/mx.key {tmp_path}/mx.pem\n"
    master = "smtp inet n - n - - smtpd\ntlsmgr unix - - n 1000? 1 tlsmgr\n"
    monkeypatch.setattr(Postfix, "start", partialmethod(Postfix.start, master=master))
    site = build("milter", main=main, autolearn={"enabled": False})
    site.stop_daemon()
    routes = []

    class RecordingJudge(FakeJudge):
        async def decide(self, raw, envelope):
            routes.append(fields_of(raw, "[SPAM]").route.split())
            return await super().decide(raw, envelope)

    def send_message():
        with site.postfix.client() as client:
            address = client.socket.getpeername()
        with smtplib.SMTP(*address[:2], local_hostname="client.example", timeout=10) as smtp:
            smtp.starttls()
            smtp.sendmail("a@example.com", "b@example.org", A_HAM, parameter.split())

    async def serve_milter():
        door = MilterDoor(Site(Settings(), RecordingJudge()))
        async with await asyncio.get_running_loop().create_server(door, site.listen.host, site.listen.port):
            await asyncio.to_thread(send_message)

    asyncio.run(serve_milter())
    (delivered,) = site.delivered()
    assert routes == [fields_of(delivered, "[SPAM]").route.split()]
