"""The catalogue's candidates, trials and runs."""

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.features.learning.contract.trials import Candidate, Trial, TrialRun
from persona_tasks.features.learning.tables import Table, refuse_forgotten

CANDIDATES = Table("candidates", Candidate)
TRIALS = Table("trials", Trial)
RUNS = Table("trial_runs", TrialRun)

# A forgotten candidate keeps its row until its text is out of the file.
UNFORGOTTEN = "id NOT IN (SELECT node FROM tombstones)"


def candidate(db: Db, candidate_id: str) -> Candidate:
    refuse_forgotten(db, candidate_id)
    return CANDIDATES.get(db, candidate_id)


def runs_of(db: Db, trial_id: str) -> list[TrialRun]:
    return RUNS.select(db, "WHERE trial_id = ? ORDER BY number", trial_id)
