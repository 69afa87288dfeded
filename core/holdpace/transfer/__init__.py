"""Many runs at once, and whole projects: the lines that carry them, and sending those."""
