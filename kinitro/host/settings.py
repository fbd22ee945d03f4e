"""What the host takes from `KINITRO_*` environment variables."""

from pathlib import Path

import platformdirs
from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from kinitro.errors import KinitroError


def _default_cache() -> Path:
    try:
        return platformdirs.user_cache_path("kinitro")
    except RuntimeError as error:
        raise KinitroError(
            "this user has no home folder for Kinitro's cache. "
            "Set KINITRO_CACHE_DIR to a folder that it can write"
        ) from error


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KINITRO_", env_ignore_empty=True)

    base_image: str | None = Field(default=None, description="BASE_IMAGE for every build.")
    build_network: str | None = Field(default=None, description="Docker's network for builds.")
    cache_dir: Path = Field(default_factory=_default_cache)
