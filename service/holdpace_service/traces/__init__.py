"""The timelines that runs come with."""
