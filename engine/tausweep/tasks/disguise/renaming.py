"""Which value becomes which, and how a text that mentions them is rewritten."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from itertools import groupby, pairwise

from tausweep.tasks.disguise import words
from tausweep.tasks.disguise.draws import Draws, are_codes
from tausweep.tasks.disguise.fields import Field
from tausweep.text import TOKEN

WORD = re.compile(r"[^\W\d_]+")
DIGITS = re.compile(r"[0-9]+")
_RUN = re.compile(r"[^\W\d_]+|[0-9]+")
_PIECE = re.compile(r"\w+")
_POSTAL = re.compile(r"[0-9]{5,6}")
_UNMISTAKABLE_DIGITS = 7
_LOCAL_DIGITS = 7
_REGION_DIGITS = 2
_SHORTEST = 3


def is_unmistakable(token: str) -> bool:
    """Whether it is nothing but an id wherever it stands. 7447 or ABC may be anything."""
    if token.isdigit():
        return len(token) >= _UNMISTAKABLE_DIGITS
    return not token.isalpha() or (len(token) > 4 and token.isupper())


class Renaming:
    """It follows from the seed, the declared values, and the words that must keep their meaning."""

    def __init__(
        self, seed: int, declared: Mapping[Field, Iterable[str]], others: Iterable[str], policy: str
    ) -> None:
        """`others` are the texts in undeclared fields. What `policy` mentions is not renamed."""
        self.draws = Draws(seed)
        self.values: MutableMapping[str, str] = {}
        """The declared values, whole."""
        self.tokens: MutableMapping[str, str] = {}
        """Ids, emails and postal codes as a text has them, such as an id without its #."""
        self.folded: MutableMapping[str, str] = {}
        """The unmistakable tokens, in lower case."""
        self.pairs: MutableMapping[tuple[str, str], tuple[str, str]] = {}
        """Neighbouring tokens that are renamed only together, such as Suite and 641."""
        self.names: MutableMapping[str, str] = {}
        self.streets: MutableMapping[str, str] = {}
        self.phones: MutableMapping[str, str] = {}
        self.numbers: dict[str, str] = {}
        """Each run of digits in an id or email. It becomes the same run in all of them."""
        self._postal: dict[str, str] = {}
        self._kept = {token for token in TOKEN.findall(policy) if is_unmistakable(token)}

        found = {field: sorted(set(values)) for field, values in sorted(declared.items())}
        self._draw_names(found, list(others), policy)
        self._draw_codes(found)
        self._draw_numbers(found)
        self._draw_addresses([v for f in found if f.kind == "addresses" for v in found[f]])
        for field, values in found.items():
            for value in values:
                self.add(value, field)

    def _draw_names(self, found: dict[Field, list[str]], others: list[str], policy: str) -> None:
        pools: dict[str, Sequence[str]] = {}
        for field in (each for each in found if each.kind == "names"):
            for value in found[field]:
                for at, name in enumerate(value.lower().split()):
                    for part in (each for each in WORD.findall(name) if len(each) > 1):
                        pools.setdefault(part, words.FAMILY if at else words.pool_for(field.name))
        # Austin may be a city too, and Will a verb. Such a name stays.
        self.other_words = {*WORD.findall(policy.lower()), *words.NOT_NAMES}
        for text in others:
            said = WORD.findall(text)
            whole = {
                w for two in pairwise(said) for w in two if {*map(str.lower, two)} <= pools.keys()
            }
            self.other_words.update(w.lower() for w in said if w.istitle() and w not in whole)
        taken = self.other_words | pools.keys()
        for pool in (words.GIVEN, words.FAMILY):
            olds = sorted(w for w in pools if pools[w] is pool and w not in self.other_words)
            self.names.update(zip(olds, self.draws.words(olds, pool, taken), strict=True))
        for old, new in list(self.names.items()):
            # An email has jose for José.
            bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", old))
            if bare not in self.other_words:
                self.names.setdefault(bare, new)

    def _draw_codes(self, found: dict[Field, list[str]]) -> None:
        taken = {value for values in found.values() for value in values}
        for field in (each for each in found if each.kind == "ids"):
            nameless = [v for v in found[field] if v not in self.values and not self._has_name(v)]
            # One field may hold ids of two forms, such as HATHAT and certificate_3221322.
            for _, alike in groupby(sorted(nameless, key=len), key=len):
                if are_codes(olds := [old for old in alike if old not in self._kept]):
                    news = self.draws.codes(olds, taken)
                    self.values.update(zip(olds, news, strict=True))
                    taken.update(news)

    def _draw_numbers(self, found: dict[Field, list[str]]) -> None:
        by_length = defaultdict(set)
        for field in (each for each in found if each.kind in ("ids", "emails")):
            for value in (each for each in found[field] if each not in self.values):
                for run in DIGITS.findall(value):
                    by_length[len(run)].add(run)
        for olds in map(sorted, by_length.values()):
            self.numbers.update(zip(olds, self.draws.numbers(olds), strict=True))

    def _draw_addresses(self, addresses: list[str]) -> None:
        codes = {run for each in addresses for run in DIGITS.findall(each) if _POSTAL.match(run)}
        for _, near in groupby(sorted(codes, key=lambda c: (len(c), c)), key=_region):
            olds = list(near)
            self._postal.update(zip(olds, self.draws.numbers(olds, _REGION_DIGITS), strict=True))
        firsts = {word.lower() for each in addresses if (word := _street(each))}
        unused = (unit for unit in words.UNITS if unit not in firsts)
        self.streets.update(zip(sorted(firsts & {*words.UNITS}), unused, strict=False))
        olds = sorted(firsts - {*words.UNITS})
        self.streets.update(zip(olds, self.draws.words(olds, words.STREETS, firsts), strict=True))

    def add(self, value: str, field: Field) -> str:
        """Rename a declared value, and learn the forms in which a text may mention it."""
        if value not in self.values:
            self.values[value] = value if value in self._kept else self._composed(value, field)
        new = self.values[value]
        tokens = list(zip(TOKEN.findall(value), TOKEN.findall(new), strict=False))
        if field.kind in ("ids", "emails") and len(tokens) == 1:
            self._add_token(*tokens[0])
        elif field.kind != "names":
            for (first, new_first), (second, new_second) in pairwise(tokens):
                if (first, second) != (new_first, new_second):
                    self.pairs[first.lower(), second.lower()] = new_first, new_second
        if field.kind == "addresses":
            for pair in (each for each in tokens if _POSTAL.fullmatch(each[0])):
                self._add_token(*pair)
        if field.kind == "phones" and (local := _local(value)):
            self.phones[local] = _local(new)
        return new

    def _add_token(self, old: str, new: str) -> None:
        if old != new:
            self.tokens.setdefault(old, new)
            if is_unmistakable(old):
                self.folded.setdefault(old.lower(), new)

    def _composed(self, value: str, field: Field) -> str:
        if field.kind == "names":
            return WORD.sub(lambda word: self.name(word[0], field), value)
        if field.kind == "addresses":
            if word := _street(value):
                value = value.replace(word, cased(word, self.street(word.lower())), 1)
            return DIGITS.sub(lambda run: self._house_or_postal(run[0]), value)
        if field.kind == "phones":
            # The area and exchange stay, as the city does.
            return re.sub(r"[0-9]{2,4}(?=\D*$)", lambda run: self.draws.shifted(run[0]), value)
        if value.isdigit() and len(value) < _SHORTEST:
            return value  # In a text, it could not be told from a count.
        new = self.compound(value)
        if new == value and field.kind == "emails":
            local, at, host = value.partition("@")
            return self.draws.codes([local], {local})[0] + at + host if local else value
        return new

    def compound(self, value: str) -> str:
        """Rename the names and digits in an id such as mia_li_3668, or in an email."""
        local, at, host = value.partition("@")
        return _RUN.sub(lambda run: self._run(run[0]), local) + at + host

    def _run(self, run: str) -> str:
        if run.isdigit():
            return self.number(run)
        word, names = run.lower(), self.names
        if word in names:
            return cased(run, names[word])
        for cut in range(1, len(word) - 1):  # as in miali and mli
            if word[cut:] in names and (word[:cut] in names or (cut == 1 and len(word) > 4)):
                return cased(run, names.get(word[:cut], word[0]) + names[word[cut:]])
        return run

    def _has_name(self, value: str) -> bool:
        return any(word in self.names for word in WORD.findall(value) if word.islower())

    def _house_or_postal(self, run: str) -> str:
        if _POSTAL.fullmatch(run):
            region, rest = run[:_REGION_DIGITS], run[_REGION_DIGITS:]
            return self._postal.get(run) or region + self.unused(rest, region, self._postal)
        return self.draws.shifted(run)

    def unused(self, run: str, prefix: str, known: Mapping[str, str]) -> str:
        """A number for one that is in no record. It is in none of the twin's either."""
        taken = {*known, *known.values()}
        tries = [self.draws.shifted(run, attempt) for attempt in range(20)]
        return next((each for each in tries if prefix + each not in taken), tries[0])

    # A task's own renaming extends these three, for what no record has.

    def number(self, run: str) -> str:
        return self.numbers.get(run) or self.unused(run, "", self.numbers)

    def name(self, word: str, field: Field) -> str:
        return cased(word, self.names.get(word.lower(), word))

    def street(self, word: str) -> str:
        return self.streets.get(word, word)

    def text(self, text: str) -> str:
        """Rewrite what can only be a renamed value. A lone name or short number stays."""
        parts, at = TOKEN.split(text), 1
        while at < len(parts):
            spaced = at + 2 < len(parts) and parts[at + 1].rstrip("#").isspace()
            if spaced and (pair := self._pair(parts[at], parts[at + 2])):
                parts[at], parts[at + 2] = map(cased, (parts[at], parts[at + 2]), pair)
                at += 4
            else:
                parts[at] = self.token(parts[at], parts[at - 1])
                at += 2
        return "".join(parts)

    def _pair(self, first: str, second: str) -> tuple[str, str] | None:
        first, second = first.lower(), second.lower()
        if first in self.names and second in self.names:
            return self.names[first], self.names[second]
        return self.pairs.get((first, second))

    def token(self, token: str, before: str) -> str:
        """`before` is what stands between it and the last token, such as a dollar sign."""
        if new := self.known(token):
            return new
        if token.isalnum():
            return token
        if self.phones and not WORD.search(token) and (new := self.phones.get(_local(token))):
            digits = iter(re.sub(r"\D", "", token)[: -len(new)] + new)
            return re.sub(r"\d", lambda _: next(digits), token)
        return _PIECE.sub(lambda piece: self.known(piece[0]) or piece[0], token)

    def known(self, token: str) -> str | None:
        if token.lower() in self.folded:
            return self.tokens.get(token) or cased(token, self.folded[token.lower()])
        return self.numbers.get(token) if len(token) >= _UNMISTAKABLE_DIGITS else None


def cased(like: str, word: str) -> str:
    if like.isupper():
        return word.upper()
    return word.lower() if like.islower() else word[:1].upper() + word[1:]


def _street(address: str) -> str | None:
    """The word that names the street, or the kind of unit."""
    return next((word for word in WORD.findall(address) if len(word) > 2 and word.istitle()), None)


def _region(code: str) -> tuple[int, str]:
    return len(code), code[:_REGION_DIGITS]


def _local(phone: str) -> str:
    """The last digits of a phone number, which all ways of writing it have."""
    digits = re.sub(r"\D", "", phone)
    return digits[-_LOCAL_DIGITS:] if len(digits) >= _LOCAL_DIGITS else ""
