"""Settings that come from `HOLDPACE_*` environment variables."""

from pathlib import Path
from typing import Self

import platformdirs
from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from holdpace.errors import HoldpaceError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HOLDPACE_", env_ignore_empty=True, frozen=True)

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            problem = error.errors()[0]
            raise HoldpaceError(f"{variable(str(problem['loc'][0]))}: {problem['msg']}") from error


def variable(setting: str) -> str:
    return f"HOLDPACE_{setting.upper()}"


def data_folder() -> Path:
    return platformdirs.user_data_path("holdpace", appauthor=False)
