"""The stream executor: plans, their schedules and the programs that run them."""
