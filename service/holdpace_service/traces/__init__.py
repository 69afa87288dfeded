"""Traces: the profiler timelines that runs come with."""
