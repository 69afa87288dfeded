"""The queue of measurements, and the agents that take them."""
