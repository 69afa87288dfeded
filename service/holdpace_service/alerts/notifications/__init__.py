"""Telling people of alerts, by webhook or e-mail."""
