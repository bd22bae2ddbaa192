"""A private Dovecot on loopback, which delivers to Maildirs in its folder and reads nothing in /etc/dovecot.

To test Dovecot 2.4, unpack Debian 13's dovecot-core, -imapd, -lmtpd and -sieve and all their dependencies into one
directory with `dpkg-deb -x`, and set SPAMFILTER_TEST_DOVECOT_ROOT to it.
"""

import os
import shutil
import ssl
import subprocess

import trustme
from imapclient import IMAPClient

from spamfilter.settings.address import Address
from tests.support.instance import Instance, snippet
from tests.support.product import free_address
from tests.support.smtp import Client

PASSWORD = "secret"
UNPACKED_ROOT = os.environ.get("SPAMFILTER_TEST_DOVECOT_ROOT")
VERSION = "2.4" if UNPACKED_ROOT else "2.3"
# Dovecot's paths are compiled in, so the unpacked /usr overlays the system's in a private mount namespace.
_OVERLAY_SCRIPT = """set -e
mount -t overlay overlay -o "lowerdir=$0/usr:/usr" /usr
mount --bind "$0/usr/lib/dovecot" /usr/lib/dovecot  # hides the system's modules
exec "$@"
"""
_COMMAND_PREFIX = ["unshare", "--mount", "sh", "-c", _OVERLAY_SCRIPT, UNPACKED_ROOT] if UNPACKED_ROOT else []
_VERSION_SETTINGS = {
    "2.3": """
mail_location = maildir:~/Maildir
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
  default_fields = uid=nobody gid=nogroup home={folder}/home/%u
}}
""",
    "2.4": """
dovecot_config_version = 2.4.1
dovecot_storage_version = 2.4.1
mail_driver = maildir
mail_home = {folder}/home/%{{user}}
mail_path = ~/Maildir
mail_uid = nobody
mail_gid = nogroup
passdb passwd-file {{
  passwd_file_path = {folder}/users
}}
userdb passwd-file {{
  passwd_file_path = {folder}/users
}}
""",
}
_TLS_SETTINGS = {
    "2.3": "ssl_cert = <{0}\nssl_key = <{0}\n",
    "2.4": "ssl_server_cert_file = {0}\nssl_server_key_file = {0}\n",
}
_SETTINGS = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
hostname = mx.example.org
postmaster_address = postmaster@example.org
listen = 127.0.0.1
protocols = lmtp
ssl = no
namespace inbox {{
  inbox = yes
}}
service lmtp {{
  inet_listener lmtp {{
    port = {port}
  }}
}}
"""
_IMAP = """
protocols = imap
ssl = yes
auth_username_chars =
auth_failure_delay = 0
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  inet_listener imap {{
    port = {plain}
  }}
  inet_listener imaps {{
    port = {tls}
  }}
}}
"""


class Dovecot(Instance):
    """It takes LMTP for `users` at `address` and `socket`. Mail belongs to the system user nobody."""

    def __init__(self, users=("b@example.org", "c@example.org")):
        super().__init__(f"{UNPACKED_ROOT or ''}/usr/sbin/dovecot")
        self._program = "/usr/bin/env"
        self.address, self.socket = free_address(), Address(path=str(self.folder / "run/lmtp"))
        (self.folder / "users").write_text("".join(f"{user}:{{PLAIN}}{PASSWORD}::::::\n" for user in users))
        for name in ("home", "sieve"):  # Dovecot saves compiled scripts beside their sources
            (self.folder / name).mkdir()
            shutil.chown(self.folder / name, "nobody")

    def junk_rule(self):
        """Install the shipped Sieve rule, and return the shipped settings that run it."""
        (self.folder / "sieve/junk.sieve").write_text(snippet("dovecot/junk.sieve"))
        name = "95-spamfilter-2.4.conf" if VERSION == "2.4" else "95-spamfilter.conf"
        return snippet(f"dovecot/{name}", {"/etc/dovecot": self.folder})

    def imap(self, certified="127.0.0.1"):
        """The settings that serve IMAP at `imap_port` and `imaps_port`, with a certificate signed by `ca_file`."""
        authority, self.ca_file = trustme.CA(), self.folder / "ca.pem"
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert(certified).private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        self.imap_port, self.imaps_port = free_address().port, free_address().port
        tls_settings = _TLS_SETTINGS[VERSION].format(self.folder / "server.pem")
        return tls_settings + _IMAP.format(plain=self.imap_port, tls=self.imaps_port)

    def client(self, user="b@example.org"):
        tls = ssl.create_default_context(cafile=self.ca_file)
        client = IMAPClient("127.0.0.1", self.imaps_port, ssl_context=tls, timeout=60)
        client.plain_login(user, PASSWORD)
        return client

    def start(self, settings=""):
        """`settings` come last, so they can override others, such as `protocols` and `ssl`."""
        file = self.folder / "dovecot.conf"
        template = _VERSION_SETTINGS[VERSION] + _SETTINGS
        file.write_text(template.format(folder=self.folder, port=self.address.port) + settings)
        self._launch(*_COMMAND_PREFIX, "/usr/sbin/dovecot", "-F", "-c", file, ready="starting up")
        return self

    def deliver_with_lda(self, message, user="b@example.org"):
        """Run dovecot-lda. `-d` selects the home from the userdb; without it, mail would go to the caller's."""
        command = [*_COMMAND_PREFIX, "/usr/lib/dovecot/dovecot-lda", "-c", self.folder / "dovecot.conf", "-d", user]
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder / "home")}
        subprocess.run(command, input=message, env=environment, cwd=self.folder, check=True, timeout=60)

    def deliver_with_lmtp(self, message, user="b@example.org"):
        with Client(self.address, hello="LHLO") as client:
            assert (reply := client.send(message, [user])).startswith("250"), reply

    def messages(self, user="b@example.org", mailbox="INBOX"):
        maildir = self.folder / "home" / user / "Maildir" / ("" if mailbox == "INBOX" else f".{mailbox}")
        return [path.read_bytes() for name in ("cur", "new") for path in sorted(maildir.glob(f"{name}/*"))]
