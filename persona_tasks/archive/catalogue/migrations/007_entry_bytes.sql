-- A document's entry counts as 8 bytes toward the budgets, where it counted as 64.
UPDATE tasks SET used_bytes = used_bytes - 56 * document_count WHERE status != 'revoked';
