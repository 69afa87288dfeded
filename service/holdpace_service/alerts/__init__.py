"""Alerts: regressions on the default branch, from their detection to their closing.

`scan` finds changes in the history, `grouping` gathers them into alerts and closes those that recovered, and
`triage` has agents confirm and bisect them. A person's decision is `store.set_state`.
"""
