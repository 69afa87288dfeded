"""The models that the service, its agents and the commands send each other, in a module for each feature."""
