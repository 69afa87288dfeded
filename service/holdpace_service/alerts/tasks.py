"""What this feature does in the background."""

from holdpace_service.alerts.culprit_comment import blame
from holdpace_service.alerts.detection import find_alerts, read_probe
from holdpace_service.alerts.notifications.delivery import notify
from holdpace_service.alerts.triage import follow_alert
from holdpace_service.outbox.worker import Kind

KINDS = {
    # An upload during a search asks for the next. Without a rest they would never stop.
    "find_alerts": Kind(find_alerts, rest=5),
    "read_probe": Kind(read_probe),
    "follow_alert": Kind(follow_alert),
    "blame": Kind(blame),
    "notify": Kind(notify),
}
