"""What the measuring commands and the agent print: progress and summaries."""
