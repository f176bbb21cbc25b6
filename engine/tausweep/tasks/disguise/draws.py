"""New numbers, codes and words. Each follows from a hash, so a seed means the same everywhere."""

import re
from collections.abc import Container, Iterable, Sequence, Set
from itertools import count, islice, product
from string import ascii_lowercase, ascii_uppercase, digits

from xxhash import xxh3_128_intdigest

from tausweep.errors import UsageError

_CLASSES = (digits, ascii_uppercase, ascii_lowercase)
_ENOUGH_TO_SHOW_AN_ALPHABET = 200
_TRIES = 100


class Draws:
    def __init__(self, seed: int) -> None:
        self._seed = seed

    def below(self, limit: int, *key: object) -> int:
        text = " ".join(map(str, (self._seed, *key)))
        return xxh3_128_intdigest(text.encode(errors="surrogatepass")) % limit

    def shifted(self, number: str, *key: object) -> str:
        """Change every digit but a leading zero. Numbers that were alike stay just as alike."""
        first, *rest = map(int, number)
        first = first and (first + self.below(8, "shift", *key)) % 9 + 1
        rest = [(d + 1 + self.below(9, "shift", at, *key)) % 10 for at, d in enumerate(rest)]
        return "".join(map(str, (first, *rest)))

    def numbers(self, olds: Sequence[str], keep: int = 0) -> list[str]:
        """Replace sorted numbers of one length, and keep the `keep` digits that they start with.

        The new ones are in the same order, and those that were consecutive stay so. None is an old
        one, unless too few are left, in which case they are only shifted.
        """
        kept, width = olds[0][:keep], len(olds[0]) - keep
        taken = [int(old[keep:]) for old in olds]
        low = 0 if keep else 10 ** (width - 1)
        skipped = [number for number in taken if number >= low]
        spare = 10**width - low - len(skipped) - len(olds)
        if spare < 0:
            return [kept + self.shifted(old[keep:]) for old in olds]
        starts = {at for at, n in enumerate(taken) if at == 0 or n != taken[at - 1] + 1}
        gaps = iter(sorted(self.below(spare + 1, "gap", olds[at]) for at in starts))
        news, gap, passed = [], 0, 0
        for at in range(len(olds)):
            gap = next(gaps) if at in starts else gap
            while passed < len(skipped) and skipped[passed] <= low + gap + at + passed:
                passed += 1
            news.append(f"{kept}{low + gap + at + passed:0{width}}")
        return news

    def codes(self, olds: Sequence[str], taken: Set[str]) -> list[str]:
        """Replace sorted codes such as 4WQ150 with others of the same letters, in that order."""
        text = "".join(olds)
        used = set(text) if len(text) >= _ENOUGH_TO_SHOW_AN_ALPHABET else set("".join(_CLASSES))
        alphabets = {c: own for each in _CLASSES for own in [sorted(used & {*each})] for c in own}
        news: set[str] = set()
        for old in olds:
            tries = (self._code(old, alphabets, attempt) for attempt in range(_TRIES))
            new = next((each for each in tries if each not in taken and each not in news), None)
            if new is None:
                raise UsageError(
                    f"Too few ids of the form of {old!r} are unused: take their field out of the "
                    "domain's Disguise."
                )
            news.add(new)
        return sorted(news)

    def _code(self, old: str, alphabets: dict[str, list[str]], attempt: int) -> str:
        choices = (alphabets.get(letter, [letter]) for letter in old)
        return "".join(c[self.below(len(c), old, attempt, at)] for at, c in enumerate(choices))

    def words(self, olds: Sequence[str], pool: Sequence[str], taken: Container[str]) -> list[str]:
        """Replace sorted words, in that order. Where the pool runs out, its words are joined."""
        order = sorted(pool, key=lambda word: (self.below(1 << 64, word, *olds[:1]), word))
        joined = ("".join(parts) for n in count(1) for parts in product(order, repeat=n))
        return sorted(islice((word for word in joined if word not in taken), len(olds)))


def are_codes(ids: Iterable[str]) -> bool:
    """Whether the letters of these ids are arbitrary, as in 4WQ150, and no prefix, as in HAT001."""
    mixed = [not re.search(r"\d", each) or bool(re.search(r"\d[A-Za-z]", each)) for each in ids]
    return sum(mixed) > len(mixed) / 4
