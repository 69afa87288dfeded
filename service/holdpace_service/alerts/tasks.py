"""What this feature does in the background."""

from holdpace_service.outbox.worker import Kind

KINDS: dict[str, Kind] = {}
