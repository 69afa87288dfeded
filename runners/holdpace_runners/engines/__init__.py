"""Engines: each turns a case into a `Workload`. `suite/engines.py` lists them."""
