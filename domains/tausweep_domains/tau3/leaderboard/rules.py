"""What the leaderboard refuses, and what makes a submission custom."""

from collections.abc import Iterator, Sequence

from tausweep import Results, UsageError
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.leaderboard.entries import BASE_TASKS
from tausweep_domains.tau3.results_writer import llm_args
from tausweep_domains.tau3.rules import RULES

DEFAULT_JUDGE = "tausweep's prompts, in place of upstream's"


def check(setups: Sequence[Results]) -> None:
    for results in setups:
        if fault := _fault(results):
            raise UsageError(f"{results.domain.name} cannot be submitted: {fault}.")
    names = [results.domain.name for results in setups]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(
            f"A submission holds one setup of each domain, and here {twice} has "
            f"{names.count(twice)}: choose with --agent or --retrieval, or run that setup alone."
        )
    for role, who in (("agent", "agent"), ("user", "customer")):
        first, *others = (_identity(getattr(results, role)) for results in setups)
        for name, other in zip(names[1:], others, strict=True):
            if other != first:
                raise UsageError(
                    f"A submission has the same {who} in every domain, but {names[0]} has {first} "
                    f"and {name} has {other}: choose with --agent or --domain."
                )


def _identity(party: Json) -> tuple[str, str | None, Json]:
    return party["strategy"], party["model"], llm_args(party)


def _fault(results: Results) -> str | None:
    domain = results.domain
    if domain.name.removeprefix("tau3-") not in BASE_TASKS:
        return "the leaderboard has no such domain, so choose another with --domain"
    if results.policy == domain.policies.get("workflow"):
        return "the leaderboard has no telecom-workflow, so run it with the published policy"
    base, played = (
        {t.id: t.source for t in tasks} for tasks in (domain.split("base"), results.tasks)
    )
    if played.keys() != base.keys():
        beyond = f" and {more} more" if (more := len(played.keys() - base.keys())) else ""
        return (
            f"it has {len(played.keys() & base.keys())} of the {len(base)} tasks of the base split"
            f"{beyond}, so run exactly that split, with no --task-ids or --num-tasks"
        )
    if played != base or "tasks" in results.setup["altered"]:
        return "its tasks are not as they are published today, so run it again with no --tasks"
    return None


def prompt_changes(results: Results) -> Iterator[str]:
    measured = results.setup["measured"]
    if (strategy := results.agent["strategy"]) != "tool-calling":
        yield f"the agent is {strategy}, in place of upstream's"
    if (strategy := results.user["strategy"]) != "llm":
        yield f"the customer is {strategy}, in place of upstream's"
    if measured["persona"]:
        yield f"the customer has the persona {measured['persona']}"
    if results.policy != results.domain.policy:
        yield "the policy is not the published one"
    if "prompts" in results.setup["altered"]:
        yield "the prompts are not the published ones"


def other_changes(results: Results) -> Iterator[str]:
    measured, name = results.setup["measured"], results.domain.name
    for part in ("database", "tools", "rules"):
        if part in results.setup["altered"]:
            yield f"{name} was run with other {part.replace('database', 'data')}"
    if results.setup["code"].get("domain"):
        yield f"{name} was run with the submitter's own code"
    for limit in ("max_steps", "max_errors"):
        if results.rules[limit] != getattr(RULES, limit):
            yield f"{limit} is {results.rules[limit]}, in place of {getattr(RULES, limit)}"
    if retrieval := measured["retrieval"]:
        if retrieval["label"] != retrieval["name"]:
            yield f"the retrieval configuration is altered ({retrieval['label']})"
        if retrieval["name"] == "golden_retrieval":
            yield "golden_retrieval shows the agent which documents the task needs"
    if any(task.judged and "judge" in task.basis for task in results.tasks):
        yield from _judge_changes(results)


def _judge_changes(results: Results) -> Iterator[str]:
    setup, name = results.setup, results.domain.name
    judge = (setup["measured"]["judge"] or {}).get("model")
    if judge is None and setup["origin"] == "import":
        return  # it has the verdicts of upstream's own judge
    if judge != RULES.judge_model:
        yield f"the judge of {name} is {judge or 'left out'}, in place of {RULES.judge_model}"
    elif setup["provenance"].get("judge_prompts") != "published":
        yield f"the judge of {name} had {DEFAULT_JUDGE}"
