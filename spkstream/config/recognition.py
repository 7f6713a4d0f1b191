"""[recognition]"""

from pydantic import Field, field_validator

from spkstream.config.section import Section


class RecognitionSettings(Section):
    model: str | None = Field(default=None, min_length=1)
    scorers: tuple[str, ...] | None = Field(default=None, min_length=1)
    strictness: float = Field(default=0.0, ge=-3, le=3)
    adapt: bool = True

    @field_validator("scorers", mode="before")
    @classmethod
    def _split_scorer_names(cls, value: object) -> object:
        if isinstance(value, str):
            return [name for name in value.split(",") if name.strip()]
        return value
