"""From a push to one comment and one check."""
