"""Stored runs: their tables, and the queries that other features read them through."""
