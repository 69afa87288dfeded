"""Where the time of a case goes. Nothing here runs while a case is timed."""
