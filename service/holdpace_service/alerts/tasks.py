"""What this feature does in the background."""

from holdpace_service.alerts.culprit_comment import blame
from holdpace_service.alerts.detection import find_alerts, read_probe
from holdpace_service.alerts.notifications.delivery import notify
from holdpace_service.alerts.triage import follow_alert
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.outbox.worker import Handler

HANDLERS = {
    # An upload during a search asks for the next. Without a rest they would never stop.
    TaskKind.find_alerts: Handler(find_alerts, rest=5),
    TaskKind.read_probe: Handler(read_probe),
    TaskKind.follow_alert: Handler(follow_alert),
    TaskKind.blame: Handler(blame),
    TaskKind.notify: Handler(notify),
}
