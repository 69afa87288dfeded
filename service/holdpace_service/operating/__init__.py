"""Keeping the service running: logs, metrics, backups and retention."""
