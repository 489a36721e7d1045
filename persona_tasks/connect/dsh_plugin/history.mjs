// What the plugin knows of a conversation. DSH folds it from the session's log, so it needs no
// files of its own and is the same after a restart. It holds ids only.
export const NAME = 'persona-tasks'
export const NAVIGATION = 'persona-tasks/navigation'
export const SIGHTINGS = 'persona-tasks/sightings'

const IN_FLIGHT = ['queued', 'prepared', 'starting', 'running']

/** What a card tells its reader. `news` names the reason for which the task is ready, if any. */
export function sighting({ taskId, status, capture, attention }, isReady = false) {
  const hasStopped = !IN_FLIGHT.includes(status) && (capture?.complete || capture?.errorCode)
  const asked = attention && (attention.approvalId ?? attention.questionId ?? `stall-${attention.since}`)
  const news = asked ?? (isReady || hasStopped ? 'end' : null)
  return { taskId, status, news }
}

export function sightingsIn({ reply, navigation }) {
  const { action } = navigation
  const cards = [reply, ...(reply.items ?? [])].filter(each => each.taskId && each.capture)
  return [
    ...cards.map(card => ({ ...sighting(card, action === 'wait'), isOwn: action === 'create' })),
    ...(reply.revokedTaskIds ?? []).map(taskId => sighting({ taskId, status: 'revoked' }, true)),
  ]
}

function withSightings(state, sightings) {
  const seen = { ...state.seen }
  for (const { taskId, news, isOwn } of sightings) {
    if (isOwn) seen[taskId] ??= []
    if (news && seen[taskId]?.includes(news) === false) seen[taskId] = [...seen[taskId], news]
  }
  return { ...state, seen }
}

function withRecords(state, recordIds) {
  return { ...state, recordIds: [...new Set([...state.recordIds, ...recordIds])] }
}

/** DSH also files an agent's prompt to its subagent as "user". A person's comes with an rpcId. */
export function isPersons({ isSubagent }, source, isInherited = false) {
  return source.kind === 'user' && (!isSubagent || isInherited || Boolean(source.rpcId))
}

function withMessage(state, { seq, data: { id, source } }) {
  const isInherited = seq < state.firstOwnSeq
  if (source.kind === NAME && source.recordIds) {
    return { ...withRecords(state, source.recordIds), compactedSeq: null }
  }
  if (source.kind === NAME && !isInherited) return withSightings(state, source.sightings)
  if (!isPersons(state, source, isInherited)) return state
  return { ...state, messages: [...state.messages, { id, isInherited }] }
}

function withCall(state, { seq, time, data }) {
  const isCreate = data.name === 'persona_task' && /create/i.test(actionOf(data.arguments))
  const call = { id: data.subCallId ?? data.callId, seq, time, isCreate }
  return { ...state, calls: [...state.calls, call] }
}

function actionOf(args) {
  try {
    return String((typeof args === 'string' ? JSON.parse(args) : args).action)
  } catch {
    return ''
  }
}

function withResult(state, { data, sourceEventSeqs }) {
  const call = state.calls.find(
    ({ id, seq }) => id === data.subCallId || sourceEventSeqs?.includes(seq),
  )
  const sightings = data.meta?.[SIGHTINGS]
  // A create that was cut short may have made a task, so it stays on the list.
  if (!call || (call.isCreate && !sightings)) return state
  const calls = state.calls.filter(each => each !== call)
  return withSightings({ ...state, calls }, sightings ?? [])
}

const FOLDS = {
  'tool/call': withCall,
  'tool/ptc-dispatch-start': withCall,
  'tool/result': withResult,
  'tool/ptc-dispatch': withResult,
}

export const history = {
  key: 'personaTasks',
  stateVersion: 2,
  stateSchema: { parse: state => state },
  init: (header, inheritedEventCount) => ({
    firstOwnSeq: inheritedEventCount ?? 0, // a fork begins with a copy of its parent's log
    isSubagent: header.origin === 'subagent',
    messages: [], // a person's, oldest first
    calls: [], // those without an answer
    seen: {}, // for each task that was created here, the news that the model has had
    recordIds: [], // of the excerpts that were recalled, also before a fork
    compactedSeq: null, // of the latest compaction, until something is recalled after it
  }),
  apply(state, event) {
    if (event.type === 'user/message') return withMessage(state, event)
    if (event.type === 'compaction/summary') return { ...state, compactedSeq: event.seq }
    const excerpts = event.type === 'tool/result' && event.data.meta?.[NAVIGATION]?.excerpts
    const next = excerpts ? withRecords(state, excerpts.map(each => each.recordId)) : state
    const fold = event.seq >= state.firstOwnSeq && FOLDS[event.type]
    return fold ? fold(next, event) : next
  },
}

export const historyOf = (ctx, session) => ctx.sessionProjections.stateOf(session, history.key)
