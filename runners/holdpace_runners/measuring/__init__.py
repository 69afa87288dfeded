"""The parent process's side of measuring: building, the samplers, and the sweep over a suite's cases."""
