"""The proxy on a loop in a thread, between a test's clients and a sink, with a judge that the test scripts."""

import asyncio
import socket
import threading

from spamfilter.doors.site import Site
from spamfilter.policy.decision import Decision
from spamfilter.proxy import ProxyDoor
from spamfilter.settings.address import Address
from spamfilter.settings.schema import AccessSettings, LimitSettings, ProxySettings, Settings
from tests.support.smtp import Client

MESSAGE = b"Subject: hello\r\n\r\nA private sentence.\r\n"
TAG = b"X-Spam-Verdict: ham\r\n"


class FakeJudge:
    def __init__(self):
        self.envelopes, self.users, self.reject = [], {}, False

    async def decide(self, raw, envelope):
        self.envelopes.append(envelope)
        user = (("X-Spam-User", envelope.user),) if envelope.user else ()
        return Decision("ham", 0.1, (("X-Spam-Verdict", "ham"), *user), reject=self.reject)

    async def decide_per_recipient(self, raw, envelope):
        return [await self.decide(raw, envelope._replace(user=self.user_of(to))) for to in envelope.recipients]

    def user_of(self, address):
        return self.users.get(address, "")


class Rig:
    def __init__(self, loop, sink, limits=None, path=None, networks=(), **proxy):
        self.loop, self.sink, self.judge = loop, sink, FakeJudge()
        settings = Settings(
            proxy=ProxySettings(**{"relay": sink.address} | proxy),
            access=AccessSettings(networks),
            limits=LimitSettings(**limits or {}),
        )
        self.site = Site(settings, self.judge)
        self.loop_errors, self._clients = [], []
        loop.set_exception_handler(lambda _, context: self.loop_errors.append(context))
        if path:
            listener, self.address = socket.create_server(str(path), family=socket.AF_UNIX), Address(path=str(path))
        else:
            listener = socket.create_server(("127.0.0.1", 0))
            self.address = Address(*listener.getsockname())
        self._server = loop.run_until_complete(loop.create_server(ProxyDoor(self.site), sock=listener, backlog=1024))
        self._thread = threading.Thread(target=loop.run_forever, daemon=True)
        self._thread.start()

    def client(self, **options):
        hello = "LHLO" if self.site.settings.proxy.placement == "lmtp" else "EHLO"
        self._clients.append(Client(self.address, **{"hello": hello} | options))
        return self._clients[-1]

    def drain(self):
        return asyncio.run_coroutine_threadsafe(self.site.drain(), self.loop)

    def close(self):
        for client in self._clients:
            client.close()
        self.sink.close()
        self.drain().result(10)
        self.loop.call_soon_threadsafe(self._server.close)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
