"""What `service_speed.py` sets up: runs, our service, its rivals and large databases."""
