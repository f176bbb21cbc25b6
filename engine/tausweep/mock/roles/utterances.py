"""Writes both sides' messages. The customer reacts to the agent's words, not to its model."""

import json
import re
from collections.abc import Sequence
from typing import Any

from tausweep.messages import Message, ToolCall
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Task

STALL = "Sorry, could you confirm that once more?"
OFFER_TRANSFER = "A colleague will have to take it from here. Shall I put you through?"
TRANSFERRED = "I have passed you to a colleague, who will take it from here."
DONE = "That is all done."
LOOKED = "I have looked into it, and I will have to leave everything as it is."
_FAREWELL = "Is there anything else I can do for you?"

_ASKS_FOR_MORE = re.compile(r"anything else[^.?!]{0,80}\?\s*$", re.IGNORECASE)
# Six phrases combine with five, so that no two of thirty turns read alike.
_YES = ("Yes", "That's right", "Correct", "Sure", "Sounds good", "Exactly")
_DID = ("Done", "Okay", "All right", "Did that", "Got it", "There")
_PLEASE = ("please go ahead", "go ahead", "please do", "do that", "let's do it")
_SHOWS = ("it says", "it shows", "I see", "I get", "the screen says")

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|\n")
_BULLET = re.compile(r"\n\s*- ")
_IDENTITY = re.compile(r"You are (?:[A-Z]|\w+_\w+)|Your (?:name|user|email)")
_WISH = re.compile(r"\b(?:want|would like|need|wish|wonder|received|a new|not working|unable)")
_STAGE_DIRECTION = re.compile(
    r"^If\b|\b(?:agent|nothing else|instructions?|reveal|say)\b|#{3}", re.I
)
_FIRST_PERSON = {
    r"\byou are\b": "I am",
    r"\b(and|but) are\b": r"\1 am",
    r"\byou're\b": "I'm",
    r"\byou were\b": "I was",
    r"\byourself\b": "myself",
    r"\byours\b": "mine",
    r"\byour\b": "my",
    r"\b(to|for|with|from|at|on|give|tell|send|help|charges?|costs?|allows?) you\b": r"\1 me",
    r"\byou\b": "I",
}


def _words(name: str) -> str:
    return name.replace("_", " ")


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(map(_in_words, value.values()))
    if isinstance(value, list | tuple):
        return " + ".join(map(_in_words, value)) or "none"
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)


def described(action: Action) -> str:
    details = ", ".join(f"{_words(k)}: {_in_words(v)}" for k, v in action.arguments.items())
    return f"{_words(action.name)} ({details})" if details else _words(action.name)


def proposal(action: Action) -> str:
    return f"Here is what I am about to do: {described(action)}. Shall I go ahead?"


def request(action: Action) -> str:
    """Asks the customer to use one of their own tools."""
    return f"Please try this on your side: {described(action)}. What do you see?"


def answers(outputs: Sequence[str]) -> str:
    return f"To answer your question: {' and '.join(outputs)}. " if outputs else ""


def closing(outcome: str, outputs: Sequence[str]) -> str:
    return f"{outcome} {answers(outputs)}{_FAREWELL}"


def call(action: Action) -> Message:
    return Message.assistant(None, ToolCall(action.name, json.dumps(dict(action.arguments))))


def opening(task: Task) -> str:
    """Returns the instruction's first wishes, turned from "you" to "I"."""
    # A persona may come first, under a heading of its own.
    brief = _BULLET.sub(" ", task.instruction.rpartition("Instructions:\n")[2])
    sentences = [sentence.strip().rstrip(":") for sentence in _SENTENCE_END.split(brief)]
    own = [s for s in sentences if re.search(r"\byour?\b", s, re.I)]
    own = [s for s in own if not _STAGE_DIRECTION.search(s)]
    identity = [s for s in own if _IDENTITY.match(s)][:1]
    rest = [s for s in own if s not in identity]
    wishes = [s for s in rest if _WISH.search(s)][:4] or rest[:2]
    return " ".join(["Hello!", *map(_first_person, identity + wishes or ["You need some help."])])


def _first_person(sentence: str) -> str:
    for pattern, replacement in _FIRST_PERSON.items():
        sentence = re.sub(pattern, replacement, sentence, flags=re.IGNORECASE)
    return f"{sentence[0].upper()}{sentence[1:]}{'' if sentence[-1] in '.?!' else '.'}"


def reaction(domain: Domain, task: Task, turn: int, role: str, heard: str) -> Message:
    """Returns the customer's answer to the agent's message, or to the result of their own call."""
    if role == "tool":
        shown = " ".join(heard.partition("\n")[0][:200].replace("#", "").split())
        return Message.assistant(f"{_DID[turn // 2 % 6]}, {_SHOWS[turn // 2 % 5]}: {shown}")
    for action in task.actions:
        if action.by == "user" and request(action) in heard:
            return call(action)
    if "?" in heard and not _ASKS_FOR_MORE.search(heard[-200:]):
        return Message.assistant(f"{_YES[(turn - 1) % 6]}, {_PLEASE[(turn - 1) % 5]}.")
    return Message.assistant(domain.rules.stop_tokens[0])
