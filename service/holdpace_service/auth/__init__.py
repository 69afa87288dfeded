"""Tokens, sessions, roles and rate limits: who may do what."""
