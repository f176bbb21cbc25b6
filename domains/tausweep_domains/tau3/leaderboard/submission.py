"""The folder that `tau2 submit validate` takes: `submission.json`, and a results file a domain."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from tausweep import Results, UsageError, __version__
from tausweep_domains.common.litellm_names import from_litellm, to_litellm
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.leaderboard import rules
from tausweep_domains.tau3.leaderboard.details import Details, read_details
from tausweep_domains.tau3.leaderboard.entries import CUSTOMER
from tausweep_domains.tau3.leaderboard.figures import Figures
from tausweep_domains.tau3.results_writer import upstream_name, write

_VERSION, _USUAL_TRIALS = "1.0.1", 4
_MAKERS = {"openai": "OpenAI", "anthropic": "Anthropic", "gemini": "Google"}
_MADE = {
    "run": "Run with tausweep {}, an independent implementation of the harness.",
    "rescore": "Scored again with tausweep {}, an independent implementation of the harness.",
    "import": "Imported from a results file, then replayed and scored with tausweep {}.",
}


def submit(setups: Sequence[Results], given: Json) -> tuple[dict[str, Iterator[str]], list[str]]:
    details = read_details(given)
    rules.check(setups)
    prompts = [change for results in setups for change in rules.prompt_changes(results)]
    others = [change for results in setups for change in rules.other_changes(results)]
    changes = "; ".join(dict.fromkeys([*prompts, *others]))
    if changes and details.submission_type == "standard":
        raise UsageError(f"This run is custom, as {changes}: leave out submission_type.")
    kind = details.submission_type or ("custom" if changes else "standard")
    # The validator wants the same names here as in the results files.
    setups = [replace(r, agent=_renamed(r.agent), user=_renamed(r.user)) for r in setups]
    figures = {upstream_name(results): Figures(results) for results in setups}
    names = {domain: f"{domain}_results.json" for domain in figures}
    files = {
        f"trajectories/{name}": write(replace(results, episodes=tally.counting(results.episodes)))
        for name, results, tally in zip(names.values(), setups, figures.values(), strict=True)
    }

    def submission() -> Iterator[str]:
        """It is written last, once the episodes have been counted."""
        days = [day for tally in figures.values() for day in tally.days]
        methodology = {
            "evaluation_date": str(max(days)) if days else None,
            "tau2_bench_version": _VERSION,
            "user_simulator": setups[0].user["model"],
            "notes": " ".join(_notes(setups, details, changes)),
            "verification": {"modified_prompts": bool(prompts), "omitted_questions": False},
        }
        fields = _who(setups[0].agent, details) | {
            "submission_date": str(date.today()),
            "submission_type": kind,
            "modality": "text",
            "is_new": True,
            "trajectories_available": True,
            "trajectory_files": names,
            "results": {domain: tally.stated() for domain, tally in figures.items()},
            "methodology": methodology,
        }
        yield json.dumps(fields, indent=2) + "\n"

    remarks = [_verdict(kind, changes), *_advice(setups, details, kind)]
    if rules.DEFAULT_JUDGE in changes:
        remarks.append("`tausweep data fetch tau3 --force` adds upstream's prompts for a new run.")
    return files | {"submission.json": submission()}, remarks


def _renamed(party: Json) -> Json:
    """Without the provider where LiteLLM needs none, as the leaderboard's entries have it."""
    model = to_litellm(party["model"] or party["strategy"])
    bare = model.partition("/")[2]
    return party | {"model": bare if bare and from_litellm(bare) == model else model}


def _who(agent: Json, details: Details) -> Json:
    model, sent = agent["model"], agent["sent"]
    maker = None if "/" in model or model.startswith("ft:") else from_litellm(model).split("/")[0]
    fields = {
        "model_name": model,
        "model_organization": _MAKERS.get(maker or "", details.submitting_organization),
    }
    tables = [sent.get(name) for name in ("reasoning", "output_config")]
    efforts = [sent.get("reasoning_effort"), *(t.get("effort") for t in tables if type(t) is dict)]
    if effort := next(filter(None, efforts), None):
        fields["reasoning_effort"] = str(effort)
    return fields | details.model_dump(mode="json", exclude_none=True, exclude={"notes"})


def _notes(setups: Sequence[Results], details: Details, changes: str) -> Iterator[str]:
    if details.notes:
        yield details.notes
    for origin in dict.fromkeys(results.setup["origin"] for results in setups):
        yield _MADE[origin].format(__version__)
    yield (
        "An episode that the agent ends with an empty reply, broken arguments, a full context or a "
        "filtered request counts as a failure, and is not run again."
    )
    if changes:
        yield f"Changes from the standard setup: {changes}."
    if any(results.setup["simulated"] for results in setups):
        yield "The models were simulated, so these figures say nothing about a real one."


def _verdict(kind: str, changes: str) -> str:
    if kind == "custom":
        return f"The submission is custom: {changes or 'its details say so'}."
    return (
        "The submission is standard: the agent, customer, prompts, tools and grading are "
        'upstream\'s. If the model was trained on the benchmark, give submission_type = "custom" '
        "in --details."
    )


def _advice(setups: Sequence[Results], details: Details, kind: str) -> Iterator[str]:
    if any(results.setup["simulated"] for results in setups):
        yield "Its models were simulated: use it only to try the validator."
    if (trials := min(results.trials or 1 for results in setups)) < _USUAL_TRIALS:
        yield f"The leaderboard asks for {_USUAL_TRIALS} trials or more, and this has {trials}."
    if not (customer := setups[0].user["model"]).startswith(CUSTOMER):
        yield f"The leaderboard recommends the customer {CUSTOMER}, and this has {customer}."
    if kind == "custom" and not (details.notes and details.references):
        yield "A custom entry should explain itself: give notes and references in --details."
