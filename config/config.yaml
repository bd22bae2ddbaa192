# Every setting, at its default. To change one, remove the # in front of its key.
# Copy this file to /etc/spamfilter/config.yaml or ~/.config/spamfilter/config.yaml.

store:
  # The store's folder, or a cluster's postgresql:// URL. By default /var/lib/spamfilter if it
  # exists, else ~/.local/share/spamfilter.
  #location: null

  # With a URL: the local folder for this node's views. By default that of a store with no location.
  #views: null

  # Past this, auto-learned mail expires first. By default the last value set for this store, or
  # 1024MiB.
  #max_size: null

scoring:
  # From this probability up, the verdict is `spam`.
  #spam_threshold: 0.99

  # Below this it is `ham`, and between the two `unsure`.
  #ham_threshold: 0.5

  # The verdict is `untrained` until this many ham and spam each are learned.
  #least_messages: 50

  # How counts become a score; see docs/method.md. One of `corrected`, `multinomial`, `bernoulli`,
  # `fisher`.
  #method: corrected

  # For the textbook methods: maximum a posteriori, or maximum likelihood. One of `counts`,
  # `uniform`.
  #priors: counts

  # For `multinomial` and `bernoulli`: added to each count. 1 is Laplace's rule.
  #smoothing: 1

actions:
  # Tag the subject of spam from this probability up.
  #subject_threshold: null

  # What goes in front of such a subject. It breaks DKIM signatures.
  #subject_tag: "[SPAM]"

  # Refuse spam from this probability up, before the queue.
  #reject_threshold: null

autolearn:
  # Let the daemon learn from the mail that it passes.
  #enabled: true

  # Learn from our own confident verdicts.
  #own_verdicts: true

  # A verdict of ham is confident up to this probability.
  #ham_threshold: 0.01

  # One of spam is confident from this probability up.
  #spam_threshold: 0.99

  # The most ham, and the most spam, to learn in an hour. Half may come at once.
  #per_hour: 120

  # Learn as ham what authenticated senders send.
  #outgoing_logins: false

  # Learn as ham what is sent from these networks.
  #outgoing_networks: []

  # Learn as spam what is sent to these addresses.
  #traps: []

  # A header that a trusted filter before us puts on every message.
  #upstream_header: null

  # Learn as ham up to this score in that header.
  #upstream_ham_score: 0.1

  # Learn as spam from this score up.
  #upstream_spam_score: 12.0

reports:
  # Messages forwarded to this address as attachments are spam.
  #spam_address: null

  # Those forwarded to this one are ham.
  #ham_address: null

  # Accept reports sent from these networks.
  #networks: []

  # Accept reports from authenticated senders.
  #logins: true

  # Accept reports with this in the address, as in spam+SECRET@example.org.
  #secret: null

users:
  # Score each recipient's mail with their own model on top of the shared one.
  #enabled: false

  # Domains whose addresses are system logins, so that `al@example.com` is the user `al`.
  #local_domains: []

daemon:
  # Processes that filter mail, 256 at most. By default one for each core.
  #workers: null

  # The form of the log, which goes to standard error. One of `text`, `json`.
  #log_format: text

proxy:
  # Where the proxy accepts mail. With no milter or spamd either, 127.0.0.1:10025.
  #listen: null

  # The next hop.
  #relay: 127.0.0.1:10026

  # Where the proxy stands. `lmtp` speaks LMTP on both sides. Only `before-queue` may reject spam.
  # One of `after-queue`, `before-queue`, `lmtp`.
  #placement: after-queue

  # Speak LMTP to the next hop although clients speak SMTP.
  #relay_lmtp: false

  # A PEM certificate chain. With it, clients are offered STARTTLS.
  #tls_certificate: null

  # The certificate's key, if it is in a file of its own.
  #tls_key: null

  # Require STARTTLS and a valid certificate from the next hop.
  #relay_tls: false

  # The name on that certificate, if not the host in `relay`.
  #relay_tls_name: null

  # Authorities to trust for it, in place of the system's.
  #relay_ca_file: null

milter:
  # Where Postfix or Sendmail reaches the milter.
  #listen: null

spamd:
  # Where spamc, Exim and other SpamAssassin clients connect.
  #listen: null

  # Let every client that may connect teach, with TELL (`spamc -L`).
  #allow_tell: false

console:
  # Where the web console, /metrics and /healthz are served. Off by default.
  #listen: null

  # What signs you in. By default one is made, in a file that the log names.
  #secret: null

  # Host names that it answers to, besides localhost and the one in `listen`.
  #hosts: []

  # Hold the words of the latest messages in memory, to show and to mark them.
  #recent_mail: true

  # How long a message is held at most.
  #recent_seconds: 3600

access:
  # Networks that may connect, besides loopback and Unix sockets.
  #networks: []

limits:
  # Larger mail is refused before the queue, elsewhere scored from this much.
  #message_size: 64MiB

  # Open connections, for each worker. More are told to try later.
  #connections: 2000

  # Recipients of one message. More are told to try later.
  #recipients: 1000

  # A client that sends nothing for this long is disconnected.
  #idle_seconds: 300

  # The next hop's time to answer. Postfix waits 100 s before the queue.
  #relay_seconds: 90

  # A message that takes longer to score gets the verdict `error`.
  #scan_seconds: 10
