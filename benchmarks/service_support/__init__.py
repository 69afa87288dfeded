"""What `service_speed.py` and `job_queue.py` set up: runs, servers and large databases."""
