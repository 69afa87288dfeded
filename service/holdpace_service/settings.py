"""The service's own settings."""

from pydantic import Field, PositiveFloat, PositiveInt

from holdpace.settings import Settings


class ServiceSettings(Settings):
    # How people reach the service, for links in comments and notifications. `serve` fills it in if unset.
    public_url: str = Field("", pattern=r"^(https?://[^\s<>()?#]+)?$")
    lease_seconds: PositiveFloat = 60
    job_attempts: PositiveInt = 3
    job_timeout_seconds: PositiveFloat = 6 * 3600
    queue_timeout_seconds: PositiveFloat = 24 * 3600
    poll_seconds: PositiveFloat = 60
