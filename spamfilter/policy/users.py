"""Whose model a name or an address means."""

from collections.abc import Iterable

from spamfilter.errors import UsageError

_LONGEST = 320


def normalize_user(name: str, local_domains: Iterable[str] = ()) -> str:
    """Return `name` as `scope_of` spells it, or unchanged if it is not a valid user name."""
    try:
        return scope_of(name, local_domains)
    except UsageError:
        return name


def scope_of(user: str, local_domains: Iterable[str] = ()) -> str:
    """The user in one spelling, whatever its case or plus-extension. Empty means the shared model.

    An address in one of `local_domains` is the login before its @.
    """
    name = user.strip().lower()
    local, at, domain = name.rpartition("@") if "@" in name else (name, "", "")
    if local and domain in map(str.lower, local_domains):
        at = domain = ""
    scope = (local.partition("+")[0] or local) + at + domain
    if user and not (scope.isprintable() and 0 < len(scope) <= _LONGEST and scope != "/"):
        raise UsageError(f"{user[:80]!r} cannot name a user; give a login or an address")
    return scope
