"""What only the submitter knows, under the names that `submission.json` has for it."""

from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tausweep import UsageError
from tausweep_domains.common.tools import Json

Text = Annotated[str, Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, defer_build=True)


class _Contact(_Table):
    email: Text | None = None
    name: Text | None = None
    github: Text | None = None


class _Reference(_Table):
    title: Text
    url: Text
    type: Text | None = None


class _Release(_Table):
    release_date: date
    announcement_url: Text | None = None
    announcement_title: Text | None = None


class Details(_Table):
    submitting_organization: Text
    model_organization: Text | None = None
    submission_type: Literal["standard", "custom"] | None = None
    contact_info: _Contact = Field(default_factory=_Contact)
    references: list[_Reference] | None = None
    model_release: _Release | None = None
    notes: Text | None = None

    @field_validator("submission_type", mode="before")
    @classmethod
    def _folded(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value


def read_details(given: Json) -> Details:
    """`submitter` and `email` are the flags, which overrule the file."""
    fields = dict(given)
    if (submitter := fields.pop("submitter", None)) is not None:
        fields["submitting_organization"] = submitter
    contact = fields.get("contact_info", {})
    if (email := fields.pop("email", None)) and isinstance(contact, dict):
        fields["contact_info"] = contact | {"email": email}
    try:
        return Details.model_validate(fields)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        place, remedy = ".".join(map(str, fault["loc"])), fault["msg"].lower()
        if place == "submitting_organization":
            raise UsageError("A submission names its organisation: give --submitter.") from None
        if fault["type"] == "extra_forbidden":
            tables: dict[str, type[_Table]]
            tables = {"contact_info": _Contact, "references": _Reference, "model_release": _Release}
            table = tables.get(str(fault["loc"][0]), Details)
            remedy = f"give one of {', '.join(table.model_fields)}"
        raise UsageError(f"The submission's detail {place} is refused: {remedy}.") from None
