"""Every setting with its type, default and meaning. The first string in `Annotated` is its documentation."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from typing import Annotated, Literal, NewType

from spamfilter.settings.address import Address, parse_ip_address
from spamfilter.settings.location import Location, locate

Size = NewType("Size", int)
Probability = NewType("Probability", float)
File = NewType("File", str)  # relative to the configuration file
Tag = NewType("Tag", str)
Points = NewType("Points", float)  # on SpamAssassin's scale
Email = NewType("Email", str)  # in lower case
Secret = NewType("Secret", str)
Network = IPv4Network | IPv6Network
DEFAULT_MAX_SIZE = Size(1 << 30)
_LOOPBACK = IPv4Network("127.0.0.0/8"), IPv6Network("::1")


def within(client: str, networks: tuple[Network, ...]) -> bool:
    if not (networks and client):
        return False
    address = parse_ip_address(client)
    return any(address in network for network in networks)


@dataclass(frozen=True)
class StoreSettings:
    location: Annotated[
        File | None,
        "The store's folder, or a cluster's postgresql:// URL. "
        "By default /var/lib/spamfilter if it exists, else ~/.local/share/spamfilter.",
    ] = None
    views: Annotated[
        File | None, "With a URL: the local folder for this node's views. By default that of a store with no location."
    ] = None
    max_size: Annotated[
        Size | None,
        "Past this, auto-learned mail expires first. By default the last value set for this store, or 1024MiB.",
    ] = None

    def locate(self) -> Location:
        return locate(self.location, self.views)


@dataclass(frozen=True)
class ScoringSettings:
    spam_threshold: Annotated[Probability, "From this probability up, the verdict is `spam`."] = Probability(0.99)
    ham_threshold: Annotated[Probability, "Below this it is `ham`, and between the two `unsure`."] = Probability(0.5)
    least_messages: Annotated[int, "The verdict is `untrained` until this many ham and spam each are learned."] = 50
    method: Annotated[
        Literal["corrected", "multinomial", "bernoulli", "fisher"], "How counts become a score; see docs/method.md."
    ] = "corrected"
    priors: Annotated[
        Literal["counts", "uniform"], "For the textbook methods: maximum a posteriori, or maximum likelihood."
    ] = "counts"
    smoothing: Annotated[float, "For `multinomial` and `bernoulli`: added to each count. 1 is Laplace's rule."] = 1

    @property
    def needs_census(self) -> bool:
        return self.method in ("multinomial", "bernoulli")

    def __post_init__(self) -> None:
        if self.ham_threshold > self.spam_threshold:
            raise ValueError("ham_threshold is above spam_threshold; lower it")


@dataclass(frozen=True)
class ActionSettings:
    subject_threshold: Annotated[Probability | None, "Tag the subject of spam from this probability up."] = None
    subject_tag: Annotated[Tag, "What goes in front of such a subject. It breaks DKIM signatures."] = Tag("[SPAM]")
    reject_threshold: Annotated[Probability | None, "Refuse spam from this probability up, before the queue."] = None


@dataclass(frozen=True)
class AutolearnSettings:
    enabled: Annotated[bool, "Let the daemon learn from the mail that it passes."] = True
    own_verdicts: Annotated[bool, "Learn from our own confident verdicts."] = True
    ham_threshold: Annotated[Probability, "A verdict of ham is confident up to this probability."] = Probability(0.01)
    spam_threshold: Annotated[Probability, "One of spam is confident from this probability up."] = Probability(0.99)
    per_hour: Annotated[int, "The most ham, and the most spam, to learn in an hour. Half may come at once."] = 120
    outgoing_logins: Annotated[bool, "Learn as ham what authenticated senders send."] = False
    outgoing_networks: Annotated[tuple[Network, ...], "Learn as ham what is sent from these networks."] = ()
    traps: Annotated[tuple[Email, ...], "Learn as spam what is sent to these addresses."] = ()
    upstream_header: Annotated[str | None, "A header that a trusted filter before us puts on every message."] = None
    upstream_ham_score: Annotated[Points, "Learn as ham up to this score in that header."] = Points(0.1)
    upstream_spam_score: Annotated[Points, "Learn as spam from this score up."] = Points(12.0)

    def __post_init__(self) -> None:
        if self.ham_threshold >= self.spam_threshold or self.upstream_ham_score >= self.upstream_spam_score:
            raise ValueError("a bound for ham is not below the one for spam; lower it")


@dataclass(frozen=True)
class ReportSettings:
    spam_address: Annotated[Email | None, "Messages forwarded to this address as attachments are spam."] = None
    ham_address: Annotated[Email | None, "Those forwarded to this one are ham."] = None
    networks: Annotated[tuple[Network, ...], "Accept reports sent from these networks."] = ()
    logins: Annotated[bool, "Accept reports from authenticated senders."] = True
    secret: Annotated[Secret | None, "Accept reports with this in the address, as in spam+SECRET@example.org."] = None

    def __post_init__(self) -> None:
        if any("+" in (address or "") for address in (self.spam_address, self.ham_address)):
            raise ValueError("an address has a +; leave it out, and put what follows it in `secret`")


@dataclass(frozen=True)
class UserSettings:
    enabled: Annotated[bool, "Score each recipient's mail with their own model on top of the shared one."] = False
    local_domains: Annotated[
        tuple[str, ...], "Domains whose addresses are system logins, so that `al@example.com` is the user `al`."
    ] = ()


@dataclass(frozen=True)
class DaemonSettings:
    workers: Annotated[int | None, "Processes that filter mail, 256 at most. By default one for each core."] = None
    log_format: Annotated[Literal["text", "json"], "The form of the log, which goes to standard error."] = "text"


@dataclass(frozen=True)
class ProxySettings:
    listen: Annotated[
        Address | None, "Where the proxy accepts mail. With no milter or spamd either, 127.0.0.1:10025."
    ] = None
    relay: Annotated[Address, "The next hop."] = Address("127.0.0.1", 10026)
    placement: Annotated[
        Literal["after-queue", "before-queue", "lmtp"],
        "Where the proxy stands. `lmtp` speaks LMTP on both sides. Only `before-queue` may reject spam.",
    ] = "after-queue"
    relay_lmtp: Annotated[bool, "Speak LMTP to the next hop although clients speak SMTP."] = False
    tls_certificate: Annotated[File | None, "A PEM certificate chain. With it, clients are offered STARTTLS."] = None
    tls_key: Annotated[File | None, "The certificate's key, if it is in a file of its own."] = None
    relay_tls: Annotated[bool, "Require STARTTLS and a valid certificate from the next hop."] = False
    relay_tls_name: Annotated[str | None, "The name on that certificate, if not the host in `relay`."] = None
    relay_ca_file: Annotated[File | None, "Authorities to trust for it, in place of the system's."] = None


@dataclass(frozen=True)
class MilterSettings:
    listen: Annotated[Address | None, "Where Postfix or Sendmail reaches the milter."] = None


@dataclass(frozen=True)
class SpamdSettings:
    listen: Annotated[Address | None, "Where spamc, Exim and other SpamAssassin clients connect."] = None
    allow_tell: Annotated[bool, "Let every client that may connect teach, with TELL (`spamc -L`)."] = False


@dataclass(frozen=True)
class ConsoleSettings:
    listen: Annotated[Address | None, "Where the web console, /metrics and /healthz are served. Off by default."] = None
    secret: Annotated[Secret | None, "What signs you in. By default one is made, in a file that the log names."] = None
    hosts: Annotated[tuple[str, ...], "Host names that it answers to, besides localhost and the one in `listen`."] = ()
    recent_mail: Annotated[bool, "Hold the words of the latest messages in memory, to show and to mark them."] = True
    recent_seconds: Annotated[float, "How long a message is held at most."] = 3600


@dataclass(frozen=True)
class AccessSettings:
    networks: Annotated[tuple[Network, ...], "Networks that may connect, besides loopback and Unix sockets."] = ()

    def admits(self, peer: str | None) -> bool:
        """`peer` is an IP address, or None on a Unix socket."""
        return peer in (None, "127.0.0.1") or within(peer, (*_LOOPBACK, *self.networks))


@dataclass(frozen=True)
class LimitSettings:
    message_size: Annotated[Size, "Larger mail is refused before the queue, elsewhere scored from this much."] = Size(
        64 << 20
    )
    connections: Annotated[int, "Open connections, for each worker. More are told to try later."] = 2000
    recipients: Annotated[int, "Recipients of one message. More are told to try later."] = 1000
    idle_seconds: Annotated[float, "A client that sends nothing for this long is disconnected."] = 300
    relay_seconds: Annotated[float, "The next hop's time to answer. Postfix waits 100 s before the queue."] = 90
    scan_seconds: Annotated[float, "A message that takes longer to score gets the verdict `error`."] = 10


@dataclass(frozen=True)
class Settings:
    store: StoreSettings = StoreSettings()
    scoring: ScoringSettings = ScoringSettings()
    actions: ActionSettings = ActionSettings()
    autolearn: AutolearnSettings = AutolearnSettings()
    reports: ReportSettings = ReportSettings()
    users: UserSettings = UserSettings()
    daemon: DaemonSettings = DaemonSettings()
    proxy: ProxySettings = ProxySettings()
    milter: MilterSettings = MilterSettings()
    spamd: SpamdSettings = SpamdSettings()
    console: ConsoleSettings = ConsoleSettings()
    access: AccessSettings = AccessSettings()
    limits: LimitSettings = LimitSettings()
