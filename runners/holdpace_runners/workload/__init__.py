"""What is measured: a workload, the lanes that run it, and how close its outputs must be."""
