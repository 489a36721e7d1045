"""BM25 over all shards as if they were one, at a cost that common words cannot blow up."""

import heapq
import math

from persona_tasks.contract.terms import Kind
from persona_tasks.features.search.passages import PassageSpan
from persona_tasks.features.search.shard import Scope, Scored, Shard
from persona_tasks.features.search.words import Query, Term

_SCORED = 3000  # passages for one query; the rarest terms spend this first
_SAMPLED = 300  # passages with only common words
_RAREST_TERMS = 32  # of a long question, the others say little
# What a term in a nearby message counts for. The one before is often the question that it answers.
_NEIGHBOUR_SHARES = {-2: 0.6, -1: 0.8, 1: 0.6, 2: 0.6}
_DOCUMENT_FACTOR = 1.25  # a report has no neighbours, and should not lose by it

_Key = tuple[Shard, int]


class Ranking:
    def __init__(self, shards: list[Shard], query: Query, scope: Scope) -> None:
        self._shards = [shard for shard in shards if shard.is_within(scope)]
        self._query = query
        self._scope = scope
        self._total = sum(shard.passages for shard in self._shards)
        self._counts: dict[tuple[Shard, str], int] = {}
        self._expressions = {t: t.expression for t in query.terms}
        self._frequency = {term: self._estimate(term) for term in self._expressions}
        self._scores: dict[
            _Key, dict[str, float]
        ] = {}  # of each passage, by each term's expression
        self._found: dict[_Key, Scored] = {}

    def weight(self, term: Term) -> float:
        count = self._frequency[term]
        return math.log(1 + (self._total - count + 0.5) / (count + 0.5))

    def best(self, limit: int) -> list[tuple[str, PassageSpan]]:
        required, found = self._query.required, self._frequency
        terms = sorted(filter(found.__getitem__, self._query.optional), key=found.__getitem__)
        del terms[_RAREST_TERMS:]
        if required:
            self._score(required, _SCORED)
            self._credit(terms, self._joined(required, "AND"))
        else:
            self._score_any(terms)
        return self._best_messages(limit)

    def matching_tasks(self) -> list[str]:
        """Those with any passage that could be a hit, the latest first."""
        query = self._query
        optional = self._joined(query.optional[:_RAREST_TERMS], "OR")
        expression = self._joined(query.required, "AND") or optional
        shards = self._shards if expression else ()
        return [each for shard in shards for each in shard.tasks_matching(expression, self._scope)]

    def _score_any(self, terms: list[Term]) -> None:
        rare, room = [], _SCORED
        for term in terms:
            if self._frequency[term] > room:
                break
            rare.append(term)
            room -= self._score([term], room)
        if common := terms[len(rare) :]:
            self._credit(common, self._joined(rare, "OR"))
            self._score(common, _SAMPLED)
            for term in common:
                if len(self._scores) < _SAMPLED // 3:
                    self._score([term], _SAMPLED)

    def _score(self, terms: list[Term], limit: int) -> int:
        """Score the newest passages that have all of these terms, and return how many."""
        expression, count = self._joined(terms, "AND"), 0
        weights = {self._expressions[term]: self.weight(term) for term in terms}
        for shard in self._shards:
            if count >= limit:
                break
            if not all(self._counts.get((shard, each), 1) for each in weights):
                continue
            if found := shard.scored(expression, self._scope, limit - count):
                # FTS5 weighed the terms by this shard alone. Use the archive's weights instead.
                own = sum(self._shards_weight(shard, term) for term in terms)
                for each in found:
                    self._found[shard, each.passage] = each
                    scores = self._scores.setdefault((shard, each.passage), {})
                    for name, weight in weights.items():
                        scores.setdefault(name, each.score * weight / own)
                count += len(found)
        return count

    def _credit(self, terms: list[Term], among: str) -> None:
        """For the passages found so far, a further term counts once, however often it occurs."""
        shards = {shard for shard, _ in self._scores}
        for term in terms:
            name, weight = self._expressions[term], self.weight(term)
            for shard in shards:
                for passage in shard.matching(f"({among}) AND {name}"):
                    if (shard, passage) in self._scores:
                        self._scores[shard, passage][name] = weight

    def _best_messages(self, limit: int) -> list[tuple[str, PassageSpan]]:
        """The best passage of each."""
        totals = {key: sum(scores.values()) for key, scores in self._scores.items()}
        rising = sorted(totals, key=lambda key: (totals[key], -key[1]))
        by_message = {self._found[key][1:3]: key for key in rising}
        by_turn = {(key[0], self._found[key].turn): key for key in rising}

        def merit(key: _Key) -> tuple[float, float]:
            own = self._found[key]
            if own.kind != Kind.EVENT:
                return totals[key] * _DOCUMENT_FACTOR, totals[key]
            scores = dict(self._scores[key])
            for step, share in _NEIGHBOUR_SHARES.items():
                other = by_turn.get((key[0], own.turn + step))
                if other and (near := self._found[other]).task_id == own.task_id:
                    for name, score in self._scores[other].items() if near.kind == own.kind else ():
                        scores[name] = max(scores.get(name, 0), share * score)
            return sum(scores.values()), totals[key]

        newest_first = [key for key in self._scores if by_message[self._found[key][1:3]] == key]
        top = heapq.nlargest(limit, newest_first, key=merit)
        return [(self._found[key].task_id, key[0].place(key[1])) for key in top]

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
