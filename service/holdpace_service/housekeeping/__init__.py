"""Tidying a project: mutes, exclusions, renames, the archive, tags and gating rules."""
