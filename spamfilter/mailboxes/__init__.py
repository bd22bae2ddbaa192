"""Mail from files, standard input, mboxes, Maildirs and folders of these; see docs/mailboxes.md."""

from spamfilter.mailboxes.reader import Mail, Mailbox, Skip, get_opposite_paths

__all__ = ["Mail", "Mailbox", "Skip", "get_opposite_paths"]
