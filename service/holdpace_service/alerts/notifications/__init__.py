"""Notifications of new alerts, by webhook or e-mail."""
