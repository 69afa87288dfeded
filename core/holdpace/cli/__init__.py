"""The `holdpace` command, and the subcommands that neither measure nor serve: a file for each."""
