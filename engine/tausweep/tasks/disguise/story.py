"""The renaming as one task or conversation needs it, where "7447" or "Mia" alone means someone."""

import re
from collections import ChainMap
from collections.abc import Iterable

from tausweep.tasks.disguise import words
from tausweep.tasks.disguise.fields import Field
from tausweep.tasks.disguise.renaming import DIGITS, WORD, Renaming, cased, is_unmistakable

_CURRENCIES = ("$", "€", "£", "¥")
_FEWEST_DIGITS = 4
_MISTYPED_ID = re.compile(r"\w*[^\W\d]\w*?([0-9]{6,})")


class Story(Renaming):
    """What it adds, such as a new address or a mistyped id, is seen by no other story."""

    def __init__(self, shared: Renaming, own: Iterable[str]) -> None:
        """`own` are the declared values in the records that the story is about."""
        vars(self).update(vars(shared))
        for name in ("values", "tokens", "folded", "pairs", "names", "streets", "phones"):
            setattr(self, name, ChainMap({}, getattr(shared, name)))
        self.own = {value: shared.values[value] for value in own}
        self._own_numbers: dict[str, str] = {}
        for old, new in self.own.items():
            self._note_numbers(old, new)

    def _note_numbers(self, old: str, new: str) -> None:
        runs = zip(DIGITS.findall(old), DIGITS.findall(new), strict=False)
        for run, other in runs:
            if len(run) == len(other) and (len(run) >= _FEWEST_DIGITS or run == old != new):
                self._own_numbers.setdefault(run, other)

    def adopt(self, value: str, field: Field | None) -> str:
        """Learn a declared value from the task's actions, if no record has it."""
        if field and value not in self.values:
            # It may be another spelling of one that is known, or an address with a known street.
            respelt = field.kind not in ("names", "addresses") and self.text(value) != value
            if not respelt:
                self.own[value] = self.add(value, field)
                self._note_numbers(value, self.own[value])
        return value

    def number(self, run: str) -> str:
        return self._near(run) or super().number(run)

    def _mistyped(self, run: str) -> str | None:
        """A number that is nearly one of the story's own stays as near to it."""
        for old, new in self._own_numbers.items():
            if len(run) >= _FEWEST_DIGITS and run == old[:-1]:
                return new[:-1]
            if len(old) == len(run) and sum(map(str.__ne__, old, run)) == 1:
                digits = zip(map(int, old), map(int, run), map(int, new), strict=True)
                return "".join(str((now + typed - was) % 10) for was, typed, now in digits)
        return None

    def name(self, word: str, field: Field) -> str:
        key = word.lower()
        if key not in self.names and key not in self.other_words and len(key) > 1:
            taken = {*self.names, *self.names.values(), *self.other_words, key}
            [self.names[key]] = self.draws.words([key], words.pool_for(field.name), taken)
        return super().name(word, field)

    def street(self, word: str) -> str:
        if word not in self.streets and word not in words.UNITS:
            taken = {*self.streets, *self.streets.values(), word}
            [self.streets[word]] = self.draws.words([word], words.STREETS, taken)
        return super().street(word)

    def token(self, token: str, before: str) -> str:
        if token.isdigit():
            if before.endswith(_CURRENCIES):
                return token
            # A postal code may be someone else's, as when the customer gives a wrong one.
            anyones = self.tokens.get(token) if len(token) > _FEWEST_DIGITS else None
            new = self._own_numbers.get(token) or anyones or self.known(token)
            return new or (is_unmistakable(token) and self._mistyped(token)) or token
        if (new := super().token(token, before)) != token:
            return new
        if token in self.own and not token.isalpha():
            return self.own[token]
        if "@" in token or ("_" in token and DIGITS.search(token) and self._has_name(token)):
            return self.compound(token)
        if (found := _MISTYPED_ID.fullmatch(token)) and (run := self._near(found[1])):
            return token[: found.start(1)] + run
        return WORD.sub(lambda word: self._lone_name(word[0]), token) if "_" not in token else token

    def _near(self, run: str) -> str | None:
        return self.numbers.get(run) or self._mistyped(run)

    def _lone_name(self, word: str) -> str:
        # MIA is an airport, and brown a colour.
        is_name = word[0].isupper() and not word.isupper() and word.lower() in self.names
        return cased(word, self.names[word.lower()]) if is_name else word

    def output(self, text: str) -> str:
        """A number that the agent must work out stays, even if it is someone else's zip code."""
        computed = text.isdigit() and text not in self._own_numbers and not self.known(text)
        return text if computed else self.own.get(text) or self.text(text)
