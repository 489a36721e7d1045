"""BM25 over all shards as if they were one, at a cost that common words cannot blow up."""

import heapq
import math
from collections import defaultdict

from persona_tasks.contract.terms import Kind
from persona_tasks.features.search.contract import Search
from persona_tasks.features.search.passages import PassageSpan
from persona_tasks.features.search.shard import Shard
from persona_tasks.features.search.words import Query, Term

_SCORED = 3000  # passages for one query; the rarest terms spend this first
_SAMPLED = 300  # passages with only common words
_NEIGHBOUR_SHARE = 0.3
_RAREST_TERMS = 32  # of a long question, the others say little
_DOCUMENT_FACTOR = 1 + 2 * _NEIGHBOUR_SHARE  # a report has no neighbours, and should not lose by it

_Key = tuple[Shard, int]


class Ranking:
    def __init__(self, shards: list[Shard], query: Query, request: Search) -> None:
        self._shards = [s for s in shards if not request.task_id or request.task_id in s.spans]
        self._query = query
        self._request = request
        self._total = sum(shard.passages for shard in self._shards)
        self._counts: dict[tuple[Shard, str], int] = {}
        self._expressions = {t: t.expression for t in query.terms}
        self._frequency = {term: self._estimate(term) for term in self._expressions}
        self._scores: dict[_Key, float] = defaultdict(float)
        self._facts: dict[_Key, tuple[int, str]] = {}

    def weight(self, term: Term) -> float:
        count = self._frequency[term]
        return math.log(1 + (self._total - count + 0.5) / (count + 0.5))

    def best(self, limit: int) -> list[tuple[str, PassageSpan]]:
        required, found = self._query.required, self._frequency
        terms = sorted(filter(found.__getitem__, self._query.optional), key=found.__getitem__)
        del terms[_RAREST_TERMS:]
        if required:
            self._scores |= self._score(required, _SCORED)
            self._credit(terms, self._joined(required, "AND"))
        else:
            self._score_any(terms)
        top = heapq.nlargest(limit, self._scores, key=self._with_neighbours)
        return [shard.place(passage) for shard, passage in top]

    def _score_any(self, terms: list[Term]) -> None:
        rare, room = [], _SCORED
        for term in terms:
            if self._frequency[term] > room:
                break
            scores = self._score([term], room)
            for key, score in scores.items():
                self._scores[key] += score
            rare.append(term)
            room -= len(scores)
        if common := terms[len(rare) :]:
            self._credit(common, self._joined(rare, "OR"))
            self._sample(common)
            for term in common:
                if len(self._scores) < _SAMPLED // 3:
                    self._sample([term])

    def _sample(self, terms: list[Term]) -> None:
        for key, score in self._score(terms, _SAMPLED).items():
            self._scores.setdefault(key, score)

    def _score(self, terms: list[Term], limit: int) -> dict[_Key, float]:
        """The newest passages that have all of these terms."""
        expression, asked = self._joined(terms, "AND"), self._request
        weight, scores = sum(map(self.weight, terms)), dict[_Key, float]()
        for shard in self._shards:
            if len(scores) >= limit:
                break
            if not all(self._counts.get((shard, self._expressions[t]), 1) for t in terms):
                continue
            if found := shard.scored(expression, asked.task_id, asked.kind, limit - len(scores)):
                # FTS5 weighed the terms by this shard alone. Put the archive's weight in its place.
                factor = weight / sum(self._shards_weight(shard, term) for term in terms)
                for passage, span, kind, score in found:
                    scores[shard, passage] = score * factor
                    self._facts[shard, passage] = (span, kind)
        return scores

    def _credit(self, terms: list[Term], among: str) -> None:
        """For the passages found so far, a further term counts once, however often it occurs."""
        shards = {shard for shard, _ in self._scores}
        for term in terms:
            weight = self.weight(term)
            for shard in shards:
                for passage in shard.matching(f"({among}) AND {self._expressions[term]}"):
                    if (shard, passage) in self._scores:
                        self._scores[shard, passage] += weight

    def _with_neighbours(self, key: _Key) -> float:
        (shard, passage), facts = key, self._facts[key]
        if facts[1] != Kind.EVENT:
            return self._scores[key] * _DOCUMENT_FACTOR
        beside = [(shard, passage - 1), (shard, passage + 1)]
        near = sum(self._scores.get(each, 0) for each in beside if self._facts.get(each) == facts)
        return self._scores[key] + _NEIGHBOUR_SHARE * near

    def _estimate(self, term: Term) -> float:
        """How many passages have the term. Once it is plainly common, the rest is extrapolated."""
        count = seen = 0
        for shard in self._shards:
            count, seen = count + self._count(shard, term), seen + shard.passages
            if count > _SCORED:
                return count * self._total / seen
        return count

    def _count(self, shard: Shard, term: Term) -> int:
        key = (shard, self._expressions[term])
        if key not in self._counts:
            self._counts[key] = shard.count(key[1])
        return self._counts[key]

    def _shards_weight(self, shard: Shard, term: Term) -> float:
        count = self._count(shard, term)
        weight = math.log((shard.passages - count + 0.5) / (count + 0.5))
        return weight if weight > 0 else 1e-6  # as FTS5 has it

    def _joined(self, terms: list[Term], operator: str) -> str:
        return f" {operator} ".join(self._expressions[term] for term in terms)
