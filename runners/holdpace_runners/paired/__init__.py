"""Two revisions measured side by side: `ab` and `bisect`."""
