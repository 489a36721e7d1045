-- A notice says when its news happened, however late it is sent.
ALTER TABLE notices ADD COLUMN occurred_at INTEGER NOT NULL DEFAULT 0;
UPDATE notices SET occurred_at = due_at;
