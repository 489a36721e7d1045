// Who is calling, and on whose word. None of it comes from the model's arguments.
import { historyOf } from './history.mjs'

const MAX_REFS = 10_000 // the daemon refuses more

export function callerOf(ctx, session, providerCallId) {
  // A provider may repeat its call ids, but a seq occurs once in a session.
  const call = historyOf(ctx, session).calls.findLast(({ id }) => id === providerCallId)
  return {
    sessionId: session.header.id,
    callId: call && String(call.seq),
    // The folder that the session was opened in: the model can change the current one.
    workspace: session.header.cwd,
    sourceRefs: refsOf(ctx, session).slice(-MAX_REFS),
    sourceRecordIds: recordIdsOf(ctx, session).slice(-MAX_REFS),
  }
}

/** A fork's own log has those that it inherited. A subagent acts on what its parent recalled. */
function recordIdsOf(ctx, session) {
  const { recordIds, isSubagent } = historyOf(ctx, session)
  const parent = isSubagent && ctx.agents.get(session.header.parentSession)
  return [...new Set([...(parent ? recordIdsOf(ctx, parent.session) : []), ...recordIds])]
}

/** Compacted messages count too, because their summary is still in context. */
function refsOf(ctx, session) {
  const { id: ownId, parentSession } = session.header
  const { messages, isSubagent } = historyOf(ctx, session)
  const parent = parentSession && ctx.agents.get(parentSession)
  const above = new Map(
    (parent ? refsOf(ctx, parent.session) : []).map(ref => [ref.sourceEventId, ref]),
  )
  const refs = messages.map(
    ({ id, isInherited }) =>
      above.get(id) ?? { sourceSessionId: isInherited ? parentSession : ownId, sourceEventId: id },
  )
  // A subagent acts on what was said to its parent.
  return isSubagent ? [...new Set([...above.values(), ...refs])] : refs
}
