"""Settings in main.cf must not stop or alter mail on the hops to and from the filter."""

import ctypes
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from spamfilter.placements import Plan
from spamfilter.settings.address import Address
from tests.servers.site import A_HAM, SMTP_PLACEMENTS
from tests.support.needs import require
from tests.support.postfix import Postfix
from tests.support.product import Daemon, free_address
from tests.support.smtp import Client, Sink, stuffed, wait_until

CLONE_NEWNET = 0x40000000
PUBLIC_IPV4, PUBLIC_IPV6 = "192.0.2.1", "2001:db8::1"


@pytest.fixture
def network_namespace():
    """Move this thread, and all that it starts, to a network namespace that has two non-loopback addresses."""
    require(shutil.which("ip"), "needs ip from iproute2")
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as original_namespace:
        require(libc.unshare(CLONE_NEWNET) == 0, "needs CAP_SYS_ADMIN to create a network namespace")
        try:
            commands = f"link set lo up\naddress add {PUBLIC_IPV4} dev lo\naddress add {PUBLIC_IPV6} dev lo nodad\n"
            subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
            yield
        finally:
            assert libc.setns(original_namespace.fileno(), CLONE_NEWNET) == 0


def wait_for_delivery(postfix):
    """Wait until the queue is empty. Fail as soon as a message is deferred or bounced."""
    wait_until(lambda: postfix.queued("deferred") or not (postfix.queued() or postfix.queued()), 30)
    assert "status=deferred" not in postfix.log
    assert "status=bounced" not in postfix.log


@pytest.mark.usefixtures("network_namespace")
@pytest.mark.parametrize("setting", ["bind_address", "inet_interfaces"])
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("placement", ["after-queue", "lmtp"])
def test_transport_connects_from_loopback_when_main_cf_sets_a_source_address(
    trained, tmp_path, placement, host, setting
):
    is_lmtp = placement == "lmtp"
    client_name = "lmtp" if is_lmtp else "smtp"
    main = {
        "bind_address": f"{client_name}_bind_address = {PUBLIC_IPV4}\n{client_name}_bind_address6 = {PUBLIC_IPV6}\n",
        "inet_interfaces": f"inet_interfaces = {PUBLIC_IPV4}, [{PUBLIC_IPV6}]\n",
    }[setting]
    with ExitStack() as stack:
        sink = stack.enter_context(Sink(lmtp=is_lmtp))
        postfix = stack.enter_context(Postfix(sink))
        listen = Address(host, free_address().port)
        relay = sink.address if is_lmtp else Address(host, free_address().port)
        master, _, transport = Plan(placement, listen, relay).lines().partition("# For main.cf")
        if is_lmtp:
            main, master = f"{main}#{transport}", f"smtp inet n - n - - smtpd\n{master}"
        postfix.start(f"inet_protocols = all\n{main}", master)
        config_path = tmp_path / "config.yaml"
        config_path.write_text(f"proxy:\n  placement: {placement}\n")
        options = ["--config", config_path, "--store", trained, "--listen", listen, "--relay", relay, "--workers", 1]
        stack.enter_context(Daemon(*options))
        with postfix.client() as client:
            assert client.send(A_HAM).startswith("250")
        wait_for_delivery(postfix)
        assert b"X-Spam-Verdict: ham" in sink.messages[0].data


@pytest.mark.parametrize(
    ("placement", "main"),
    [
        ("after-queue", "smtp_tls_policy_maps = static:encrypt"),
        ("after-queue", "smtp_tls_per_site = static:MUST"),
        ("lmtp", "lmtp_tls_policy_maps = static:encrypt"),
        ("lmtp", "lmtp_tls_wrappermode = yes\nlmtp_tls_security_level = encrypt\nlmtp_sasl_auth_enable = yes"),
    ],
    ids=["smtp_policy", "smtp_per_site", "lmtp_policy", "lmtp_wrappermode"],
)
def test_transport_ignores_tls_and_sasl_settings(build, placement, main):
    site = build(placement, main=main)
    assert site.send(A_HAM).startswith("250")
    wait_for_delivery(site.postfix)
    assert b"X-Spam-Verdict: ham" in site.delivered()[0]


@pytest.mark.parametrize(
    "main",
    ["smtp_never_send_ehlo = yes", "smtp_discard_ehlo_keywords = dsn, xforward, 8bitmime"],
    ids=["no_ehlo", "discarded_keywords"],
)
def test_transport_keeps_envelope_when_main_cf_disables_extensions(build, main):
    site = build("after-queue", main=main)
    with site.postfix.client() as client:
        for command in ("MAIL FROM:<a@example.com> ENVID=id1", "RCPT TO:<b@example.org>", "DATA"):
            client.ask(command)
        client.socket.sendall(stuffed(A_HAM))
        assert client.reply().startswith("250")
    wait_for_delivery(site.postfix)
    assert b"ENVID=id1" in site.sink.messages[0].mail
    assert b"ADDR=192.0.2.7" in site.sink.messages[0].xforward


def test_aliases_expand_when_main_cf_leaves_mappings_to_another_content_filter(build):
    main = """
content_filter = error:unused
receive_override_options = no_address_mappings
virtual_alias_maps = inline:{alias@example.org=b@example.org}
"""
    site = build("after-queue", main=main)
    assert site.send(A_HAM, ["alias@example.org"]).startswith("250")
    assert len(site.delivered()) == 1


@pytest.mark.parametrize(
    "main",
    [
        "smtpd_upstream_proxy_protocol = haproxy\nsmtpd_upstream_proxy_timeout = 1s",
        "smtpd_sasl_auth_enable = yes\nsmtpd_sasl_type = dovecot\nsmtpd_sasl_path = private/absent",
        """smtpd_client_event_limit_exceptions =
smtpd_client_message_rate_limit = 1
smtpd_recipient_limit = 1
smtpd_reject_unlisted_sender = yes
virtual_mailbox_maps = inline:{b@example.org=b}
smtpd_discard_ehlo_keywords = dsn
smtpd_command_filter = regexp:{{/^RCPT TO:<b@(.*)/ RCPT TO:<rewritten@$$1}}""",
    ],
    ids=["haproxy", "sasl", "limits"],
)
@pytest.mark.parametrize("placement", SMTP_PLACEMENTS)
def test_reinjection_port_ignores_settings_for_remote_clients(build, placement, main):
    site = build(placement, main=main)
    site.stop_daemon()
    with Client(site.relay) as client:
        assert "DSN" in client.ask("EHLO filter.example")
        for _ in range(2):
            assert client.send(A_HAM, ["b@example.org", "c@example.org"], "unlisted@example.org").startswith("250")
    assert len(site.delivered()) == 2
    assert [len(message.rcpts) for message in site.sink.messages] == [2, 2]
