"""The subcommands that work on the database directly."""
