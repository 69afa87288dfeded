"""What this feature does in the background."""

from holdpace_service.bot.branches import read_default_branch, read_merge_queue, read_tags
from holdpace_service.bot.delivery import send_check, send_comment
from holdpace_service.bot.poll import poll_forge
from holdpace_service.bot.status import judge_open_pushes, judge_push
from holdpace_service.bot.sync import read_pull_request
from holdpace_service.outbox.worker import Kind

KINDS = {
    "poll_forge": Kind(poll_forge, recurring=True),
    "read_pull_request": Kind(read_pull_request),
    "read_default_branch": Kind(read_default_branch),
    "read_merge_queue": Kind(read_merge_queue),
    "read_tags": Kind(read_tags),
    "judge_push": Kind(judge_push),
    "judge_open_pushes": Kind(judge_open_pushes),
    "send_check": Kind(send_check),
    "send_comment": Kind(send_comment),
}
