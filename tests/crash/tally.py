"""What a check counted, and what it found wrong."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)  # one for each crash that broke a promise

    def judge(self, where, problems):
        if found := list(problems):
            more = f" (and {len(found) - 1} more)" if len(found) > 1 else ""
            self.failures.append(f"{where}: {found[0]}{more}")

    def add(self, other):
        self.counts.update(other.counts)
        self.failures += other.failures
