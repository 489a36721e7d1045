-- A task's one-time claim by a remote machine. The row outlives a forget, until that machine
-- has erased its own copy.
CREATE TABLE claims (
    task_id TEXT PRIMARY KEY,
    claim_id TEXT NOT NULL,
    machine_id TEXT NOT NULL,
    machine_name TEXT NOT NULL,
    is_forgotten INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX claims_to_erase ON claims (machine_id) WHERE is_forgotten;

CREATE TRIGGER erase_remotely AFTER INSERT ON tombstones
BEGIN UPDATE claims SET is_forgotten = 1 WHERE task_id = new.node; END;
