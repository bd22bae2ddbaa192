"""Where an IMAP folder is, and a read-only session with it over verified TLS."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from spamfilter.errors import AccessError, InputError, TemporaryError, UnavailableError, UsageError
from spamfilter.settings.certificates import get_certificate_advice

SECONDS = 60  # of silence
_LONGEST_PASSWORD = 1 << 16


class Url(NamedTuple):
    scheme: str
    user: str
    host: str
    port: int
    folder: str

    @classmethod
    def parse(cls, text: str) -> "Url":
        """No error quotes the text, which may hold a password."""
        with suppress(ValueError):
            if parts := re.fullmatch(r"(imaps?)://([^/]+)@([^/@?#\s]+)/(.*[^/])/?", text, re.IGNORECASE | re.ASCII):
                if ":" in parts[2]:
                    raise UsageError("an IMAP URL must not hold a password; use --imap-password-file")
                scheme, server = parts[1].lower(), urlsplit(f"//{parts[3]}")
                user, folder = (unquote(part, errors="strict") for part in (parts[2], parts[4]))
                if server.hostname and server.hostname.encode("idna") and (user + folder).isprintable():
                    port = server.port or (993 if scheme == "imaps" else 143)
                    return cls(scheme, user, server.hostname, port, "INBOX" if folder.upper() == "INBOX" else folder)
        raise UsageError("an IMAP URL is malformed; write imaps://USER@HOST[:PORT]/FOLDER, with no password")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{self.user}@{host}:{self.port}/{self.folder}"


class Login:
    def __init__(self, password_file: str | None, ca_file: str | None) -> None:
        self._password = _first_line(password_file) if password_file else os.environ.get("SPAMFILTER_IMAP_PASSWORD", "")
        if not self._password:
            raise UsageError("IMAP needs a password; put it in --imap-password-file or SPAMFILTER_IMAP_PASSWORD")
        try:
            self._tls = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise InputError(f"cannot load {ca_file}: {error.strerror}; give --imap-ca-file a PEM file") from None

    @contextmanager
    def examine(self, url: Url) -> Iterator[tuple[IMAPClient, int, int]]:
        """The session, the folder's UIDVALIDITY and its number of messages."""
        with _explained(url):
            client = IMAPClient(url.host, url.port, ssl=url.scheme == "imaps", ssl_context=self._tls, timeout=SECONDS)
            try:
                if url.scheme == "imap":
                    if not client.has_capability("STARTTLS"):
                        raise UnavailableError(f"{url}: the server offers no STARTTLS; turn it on, or use imaps://")
                    client.starttls(self._tls)
                # LOGIN can carry only ASCII.
                (client.plain_login if client.has_capability("AUTH=PLAIN") else client.login)(url.user, self._password)
                yield client, *_select(client, url)
                with suppress(OSError, IMAPClientError):
                    client.logout()
            finally:
                with suppress(OSError):
                    client.shutdown()


def _first_line(path: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            return file.readline(_LONGEST_PASSWORD).removesuffix("\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise InputError(f"cannot read {path}: {cause}; check --imap-password-file") from None


def _select(client: IMAPClient, url: Url) -> tuple[int, int]:
    try:
        state = client.select_folder(url.folder, readonly=True)
    except IMAPClientAbortError:
        raise
    except IMAPClientError as error:
        names = ", ".join(sorted(name for *_, name in client.list_folders())[:30])
        raise InputError(f"{url}: {error}; the folders include {names}") from None
    return state[b"UIDVALIDITY"], state[b"EXISTS"]


@contextmanager
def _explained(url: Url) -> Iterator[None]:
    try:
        yield
    except LoginError as error:  # its text is the server's, and may repeat what we sent
        if "[UNAVAILABLE]" in str(error) or "socket error" in str(error):
            raise TemporaryError(f"{url}: the server cannot log anyone in now; run this again later") from None
        raise AccessError(f"{url}: the server refused the login; check the user and the password") from None
    except UnicodeEncodeError:
        raise AccessError(f"{url}: the user or password cannot be sent; use ASCII, or UTF-8 with AUTH=PLAIN") from None
    except ssl.SSLCertVerificationError as error:
        advice = get_certificate_advice(error) or "check the host, or give --imap-ca-file"
        raise UnavailableError(f"{url}: its certificate is not trusted ({error.verify_message}); {advice}") from None
    except TimeoutError:
        raise TemporaryError(f"{url}: no answer in {SECONDS} s; check the port and the scheme, or try later") from None
    except OSError as error:
        raise UnavailableError(f"{url}: {error.strerror or error}; check the host, the port and the scheme") from None
    except IMAPClientError as error:
        raise TemporaryError(f"{url}: the session failed ({str(error)[:200]}); run this again") from None
