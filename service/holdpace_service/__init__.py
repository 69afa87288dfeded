"""The holdpace service. Its public interface is the REST API and its commands, not these modules."""
