"""Work that must follow a commit: it is written in the same transaction, and done until it succeeds."""
