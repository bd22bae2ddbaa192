"""Delivery events that the interfaces report for /healthz and /metrics."""


class DeliveryMonitor:
    """The base class discards every event."""

    def count_deferred(self) -> None:
        """Count one message that got a temporary failure for at least one recipient."""

    def record_relay_success(self) -> None:
        """Record that the next hop accepted a message."""

    def record_relay_failure(self, is_unreachable: bool) -> None:
        """Record that the next hop failed a transaction. `is_unreachable` means that no session could be opened."""
