"""Which passing mail may be learned, and on whose word. docs/auto-learning.md has the reasons."""

import re
from typing import NamedTuple

from spamfilter.message.entity import Entity
from spamfilter.policy.decision import Envelope
from spamfilter.policy.reports import comes_from
from spamfilter.policy.result import Result
from spamfilter.settings.schema import AutolearnSettings
from spamfilter.sources import OWN_VERDICT

_MOST_UNEVEN = 3
_NUMBER = r"([-+]?\d{1,6}(?:\.\d+)?)"
_NAMED_SCORE, _BARE_SCORE = re.compile(rf"\b(?:score|hits)={_NUMBER}", re.I), re.compile(rf"(?<![\w.=+-]){_NUMBER}")


class Proposal(NamedTuple):
    label: str
    source: str


def propose(message: Entity, envelope: Envelope, result: Result, rules: AutolearnSettings) -> Proposal | None:
    if not rules.enabled or result.verdict not in ("ham", "spam") or result.reason != "classifier":
        return None
    # Bounces and automatic replies quote other people's mail, and reach traps by mistake.
    submitted = message.first.get("auto-submitted", "no").strip().lower()
    answers = not envelope.sender or submitted.startswith("auto-replied")
    if not answers and rules.traps and any(address.lower() in rules.traps for address in envelope.recipients):
        return Proposal("spam", "auto-trap")
    if (rules.outgoing_logins and envelope.login) or comes_from(envelope, rules.outgoing_networks):
        # A stolen account sends spam, and must not teach that it is ham.
        personal = not answers and submitted == "no"
        return Proposal("ham", "auto-outgoing") if personal and result.verdict == "ham" else None
    if rules.upstream_header and (label := _upstream_label(message, rules.upstream_header.lower(), rules)):
        return Proposal(label, "auto-upstream")
    if rules.own_verdicts and is_confident(result.probability, result.verdict, rules):
        return Proposal(result.verdict, OWN_VERDICT)
    return None


def is_confident(probability: float, label: str, rules: AutolearnSettings) -> bool:
    return probability >= rules.spam_threshold if label == "spam" else probability <= rules.ham_threshold


def keeps_balance(label: str, ham: int, spam: int) -> bool:
    return spam < _MOST_UNEVEN * ham if label == "spam" else ham < _MOST_UNEVEN * spam


def _upstream_label(message: Entity, header: str, rules: AutolearnSettings) -> str:
    values = [value for name, value in message.headers if name == header]
    if len(values) != 1 or "x-spam-verdict" in message.first:  # a sender's forgery, or our own score come round again
        return ""
    if not (found := _NAMED_SCORE.search(values[0]) or _BARE_SCORE.search(values[0])):
        return ""
    score = float(found[1])
    return "spam" if score >= rules.upstream_spam_score else "ham" if score <= rules.upstream_ham_score else ""
