"""The pull request bot: it measures each push, and keeps one comment and one check up to date.

`webhooks` and `poll` notice a change, `sync` records it, `pushes` queues its jobs, `status` judges the
results, `comment` words them and `delivery` sends them.
"""
