"""What the service, its agents and the commands say to each other: a module of models for each feature."""
