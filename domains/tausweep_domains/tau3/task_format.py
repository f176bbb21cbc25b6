"""The shape of a task in τ³-bench's `tasks.json`, as far as running one depends on it."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Tag, model_validator


def _tidy(case: Any) -> BeforeValidator:
    return BeforeValidator(lambda word: case(word.strip()) if isinstance(word, str) else word)


Party = Annotated[Literal["assistant", "user"], _tidy(str.lower)]
Basis = Annotated[
    Literal["DB", "COMMUNICATE", "ENV_ASSERTION", "ACTION", "NL_ASSERTION"], _tidy(str.upper)
]


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _no_misspelling(cls, given: Any) -> Any:
        """Unknown keys are dropped, but a misspelt criterion would then pass every episode.

        A misspelt key that holds null loses nothing, and one published task has one.
        """
        fields = cls.__pydantic_fields__.keys()
        for key in given.keys() - fields if isinstance(given, dict) else ():
            meant = get_close_matches(str(key).strip().lower(), fields - given.keys(), 1, 0.85)
            if meant and given[key] is not None:
                raise ValueError(f"{key!r} is not a field; write {meant[0]!r}")
        return given


class Instructions(_Part):
    domain: str
    reason_for_call: str
    known_info: str | None = None
    unknown_info: str | None = None
    task_instructions: str


class Scenario(_Part):
    persona: str | None = None
    instructions: Annotated[
        Annotated[str, Tag("")] | Annotated[Instructions, Tag(" ")],
        Discriminator(lambda given: " " if isinstance(given, dict) else ""),
    ]
    """The tags are blank so that they stay out of the field's name in an error."""


class ReferenceAction(_Part):
    requestor: Party = "assistant"
    name: str
    arguments: dict[str, Any]
    compare_args: list[str] | None = None


class FunctionCall(_Part):
    env_type: Party
    func_name: str
    arguments: dict[str, Any]
    assert_value: bool = True


class Criteria(_Part):
    actions: list[ReferenceAction] | None = None
    env_assertions: list[FunctionCall] | None = None
    communicate_info: list[str] | None = None
    nl_assertions: list[str] | None = None
    reward_basis: tuple[Basis, ...] = ("DB", "COMMUNICATE")


class InitialState(_Part):
    initialization_data: dict[str, Any] | None = None
    initialization_actions: list[FunctionCall] | None = None
    message_history: list[Any] | None = None


class PublishedTask(_Part):
    id: str
    user_scenario: Scenario
    initial_state: InitialState | None = None
    evaluation_criteria: Criteria | None = None
    user_tools: list[str] | None = None
