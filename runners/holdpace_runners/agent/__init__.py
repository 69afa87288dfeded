"""`holdpace agent`. One process talks to the service, and another, without its token, does each job."""
