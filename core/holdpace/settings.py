"""Settings that come from `HOLDPACE_*` environment variables."""

from pathlib import Path
from typing import Self

import platformdirs
from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from holdpace.errors import HoldpaceError


class Settings(BaseSettings):
    """The base of every group of settings. Each field is read from the variable `HOLDPACE_<FIELD>`."""

    model_config = SettingsConfigDict(env_prefix="HOLDPACE_", env_ignore_empty=True, frozen=True)

    @classmethod
    def load(cls) -> Self:
        """Read the settings from the environment. The error for a bad value names its variable."""
        try:
            return cls()
        except ValidationError as error:
            problem = error.errors()[0]
            raise HoldpaceError(f"{variable(str(problem['loc'][0]))}: {problem['msg']}") from error


def variable(setting: str) -> str:
    """The name of the environment variable that holds a setting."""
    return f"HOLDPACE_{setting.upper()}"


def data_folder() -> Path:
    """The user's folder for holdpace's data, such as `~/.local/share/holdpace`."""
    return platformdirs.user_data_path("holdpace", appauthor=False)
