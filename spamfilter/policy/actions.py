"""What to do with a scored message: its headers, its subject, and whether to refuse it."""

from spamfilter import __version__
from spamfilter.policy.decision import Decision
from spamfilter.policy.result import Result, logit
from spamfilter.settings.schema import Settings

REQUIRED = 5.0  # SpamAssassin's threshold, which users' rules expect
_MOST_STARS = 50


def points(result: Result, settings: Settings) -> float:
    """The log-odds on SpamAssassin's scale, to one decimal. Only spam reaches REQUIRED, even by rounding."""
    if result.verdict in ("untrained", "error"):
        return 0.0
    score = round(result.log_odds - logit(settings.scoring.spam_threshold) + REQUIRED, 1) + 0.0  # never -0.0
    if result.verdict == "spam":
        return max(score, REQUIRED)
    return min(score, REQUIRED - 0.1 if result.reason == "classifier" else 0.0)


def decide(result: Result, settings: Settings, autolearn: str = "no") -> Decision:
    spam, score, actions = result.verdict == "spam", points(result, settings), settings.actions
    status = f"score={score:.1f} required={REQUIRED} autolearn={autolearn} version={__version__}"
    headers = [
        ("X-Spam-Status", f"{'Yes' if spam else 'No'}, {status}"),
        ("X-Spam-Level", "*" * min(int(score), _MOST_STARS)),
        ("X-Spam-Probability", f"{result.probability:.4f}"),
        ("X-Spam-Verdict", result.verdict),
        ("X-Spam-Reason", result.reason),
    ]
    if spam:
        headers.insert(0, ("X-Spam-Flag", "YES"))
    if result.categories:
        headers.append(("X-Spam-Category", result.category_summary))

    def reaches(threshold: float | None, probability: float) -> bool:
        return spam and threshold is not None and probability >= threshold

    # A near duplicate is tagged like any spam, but only the classifier's own certainty may reject mail.
    is_tagged = reaches(actions.subject_threshold, max(result.probability, settings.scoring.spam_threshold))
    tag, reject = actions.subject_tag if is_tagged else "", reaches(actions.reject_threshold, result.probability)
    return Decision(result.verdict, result.probability, tuple(headers), tag, reject, score, result.reason)
