-- Tool calls that a host's hook told of, for hosts whose calls do not say who makes them.
CREATE TABLE announced_calls (
    number INTEGER PRIMARY KEY,
    call TEXT NOT NULL,  -- a digest of the host's id, which another session may use too
    conversation TEXT NOT NULL,
    message TEXT,
    caller TEXT,  -- JSON. NULL once the conversation or the message is forgotten
    scope TEXT,  -- with `attempt`, digests of who has made the call. NULL until then
    attempt TEXT
);
CREATE INDEX announced_calls_by_call ON announced_calls (call);
CREATE INDEX announced_calls_by_scope ON announced_calls (scope, conversation);

CREATE TRIGGER erase_announced AFTER INSERT ON tombstones
WHEN new.node GLOB 'conversation-*' OR new.node GLOB 'message-*' BEGIN
    INSERT OR IGNORE INTO compaction_due
    SELECT 1 FROM announced_calls WHERE new.node IN (conversation, message) LIMIT 1;
    UPDATE announced_calls SET caller = NULL WHERE new.node IN (conversation, message);
END;

CREATE INDEX lessons_by_scope ON lessons (scope_id);
