"""What every mapping in the config has in common: it knows its keys."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from kernelsweep.errors import suggestion


class UnknownKey(ValueError):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        if data is None:
            return {}
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise UnknownKey(key, f"unknown key. {suggestion(key, cls.model_fields)}")
        return data
