"""A private Postfix on loopback, which uses no DNS and nothing in /etc/postfix."""

import os
import re
import shutil
import subprocess

from tests.support.instance import Instance
from tests.support.product import free_address
from tests.support.smtp import Client, wait_until

QUEUES = ("incoming", "active", "deferred", "hold", "maildrop")
_FOLDERS = (*QUEUES, "bounce", "defer", "trace", "flush", "corrupt", "private", "public")
_SERVICES = """
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n - 0 flush
proxymap unix - - n - - proxymap
error unix - - n - - error
retry unix - - n - - error
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
sink unix - - n - - smtp -o smtp_line_length_limit=0 -o smtp_send_xforward_command=yes
  -o smtp_bind_address=0.0.0.0 -o smtp_tls_policy_maps= -o smtp_tls_per_site=
  -o smtp_never_send_ehlo=no -o smtp_discard_ehlo_keywords=
"""
_SETTINGS = """
compatibility_level = 3.6
meta_directory = {folder}/etc
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = {folder}/log
maillog_file_prefixes = {folder}
myhostname = mx.example.org
mydestination =
alias_maps =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.0/8
smtpd_authorized_xclient_hosts = 127.0.0.1
local_header_rewrite_clients = permit_mynetworks
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
lmtp_dns_support_level = disabled
in_flow_delay = 0
virtual_mailbox_domains = example.org
default_transport = sink:[127.0.0.1]:{sink}
relay_transport = $default_transport
local_transport = $default_transport
virtual_transport = $default_transport
"""


class Postfix(Instance):
    """It takes mail for example.org at `address`. All that leaves it, bounces included, goes to `sink`."""

    def __init__(self, sink):
        super().__init__("/usr/lib/postfix/sbin/master")
        self.sink, self.address = sink, free_address()
        self.queue, self._etc = self.folder / "queue", self.folder / "etc"
        self._etc.mkdir()
        (self.queue / "pid").mkdir(parents=True)
        for folder in (self.folder / "data", *(self.queue / name for name in _FOLDERS)):
            folder.mkdir()
            shutil.chown(folder, "postfix")

    def start(self, main="", master="smtp inet n - n - - smtpd"):
        """`main` overrides main.cf. `master` is added to master.cf, and its `smtp inet` entry moves to `address`."""
        lines = (_SETTINGS.format(folder=self.folder, sink=self.sink.port) + main).splitlines()
        settings = {line.partition("=")[0].strip(): line for line in lines}  # Postfix warns of a repeated name
        (self._etc / "main.cf").write_text("\n".join(settings.values()) + "\n")
        master = re.sub(r"^smtp(?= +inet)", str(self.address), master, flags=re.M)
        (self._etc / "master.cf").write_text(_SERVICES + master + "\n")
        for file in self._etc.iterdir():
            os.utime(file, (0, 0))  # or Postfix waits for a file so new to be finished
        self._launch("-c", self._etc, "-d", ready="daemon started")
        return self

    def client(self, origin="192.0.2.7"):
        """A client on loopback that Postfix takes for an outsider at `origin`."""
        client = Client(self.address, timeout=30)
        assert client.ask(f"XCLIENT ADDR={origin} NAME=client.example").startswith("220")
        client.ask("EHLO client.example")
        return client

    def submit(self, message, recipient="b@example.org", sender="a@example.com"):
        """Queue a message as a local program does."""
        subprocess.run(["/usr/sbin/sendmail", "-C", self._etc, "-if", sender, recipient], input=message, check=True)

    def queued(self, *queues):
        return [path for name in queues or QUEUES for path in (self.queue / name).rglob("*") if path.is_file()]

    def settle(self):
        """Wait until no mail is left. Twice, since a file that moves between queues can escape one look."""
        wait_until(lambda: not self.queued() and not self.queued(), 30)

    def flush(self):
        subprocess.run(["/usr/sbin/postqueue", "-c", self._etc, "-f"], check=True)
