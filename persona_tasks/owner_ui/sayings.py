"""The daemon's own sentences, such as refusals, in a page's language.

The daemon says them in English, and stores some. A `.sayings.po` file has each sentence with `{}`
for a part that varies. Its translation has `{0}` for such a part as it is, and `{0:t}` for one that
is in the file too.
"""

import re
from collections.abc import Mapping

from markupsafe import Markup

from persona_tasks.contract.errors import TaskError
from persona_tasks.system.text import harmless

_BETWEEN_SENTENCES = re.compile(r"(?<=\.)\s+")
_PART = re.compile(r"\{(\d)(:t)?\}")
_LONGEST_CHARS, _MOST_PIECES = 600, 8  # of one sentence, whose parts may hold full stops
# What the checks of arguments say, and what that means for someone who fills in a form.
_IN_A_FORM = {
    r"not blank|missing required|length >= 1|got `null`|, with load \w+, needs": "Fill this in.",
    r"`str` of length <= (\d+)": r"Use at most \1 characters.",
    r"length <= (\d+)": r"Give at most \1.",
    r"^Wrong arguments:": "That is not a valid value.",
}


def beside_its_field(error: TaskError) -> str:
    for symptom, words in _IN_A_FORM.items():
        if found := re.search(symptom, error.message):
            return found.expand(words)
    return error.message


def by_itself(error: TaskError) -> str:
    if not error.message.startswith("Wrong arguments:"):
        return error.message
    names = ", ".join(error.arguments)
    return f"Check {names}. {beside_its_field(error)}" if names else beside_its_field(error)


class Sayings:
    def __init__(self, translations: Mapping[str, str]) -> None:
        most_definite_first = sorted(translations, key=lambda each: -len(each.replace("{}", "")))
        self._patterns = [
            (re.compile("(.+?)".join(map(re.escape, each.split("{}"))), re.S), translations[each])
            for each in most_definite_first
        ]

    def translate(self, text: str | None) -> Markup:
        """A sentence without a translation, such as one that a program wrote, stays as it is."""
        text = harmless(text or "")
        if not (self._patterns and text):
            return Markup.escape(text)
        pieces, said = _BETWEEN_SENTENCES.split(text), []
        while pieces:
            counts = range(1, min(len(pieces), _MOST_PIECES) + 1)
            found = ((count, self.find(" ".join(pieces[:count]))) for count in counts)
            count, words = next((each for each in found if each[1]), (1, None))
            said.append(words or Markup('<span lang="en">{}</span> ').format(pieces[0]))
            del pieces[:count]
        return Markup().join(said)

    def find(self, sentence: str) -> str | None:
        for pattern, words in self._patterns if len(sentence) <= _LONGEST_CHARS else ():
            if found := pattern.fullmatch(sentence):
                return self._filled(words, found.groups())
        return None

    def _filled(self, words: str, parts: tuple[str, ...]) -> str:
        def fill(place: re.Match[str]) -> str:
            part = parts[int(place[1])]
            return (place[2] and self.find(part)) or part

        return _PART.sub(fill, words)
