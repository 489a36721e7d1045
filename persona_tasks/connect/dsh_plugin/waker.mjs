// Watches one conversation's tasks, and starts a turn when it is idle and has news to hear.
import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'

import { NAME, historyOf, sighting } from './history.mjs'

const WAIT_SECONDS = 50
const PAUSE_MS = 2000
const GATHER_MS = 100
const MAX_LONG_WAITS = 64 // the proxy's threads must not all be taken from the model's own calls

let longWaits = 0

const pause = ms => sleep(ms, undefined, { ref: false })

export class Waker {
  #ctx
  #agent
  #proxy
  #socket
  #watched = new Set()
  #ready = new Map() // by task, the latest sighting with news
  #sent = new Set() // a notice that DSH drops never reaches the log, and must not be sent forever
  #isClosed = false

  constructor(ctx, agent, proxy, socket) {
    this.#ctx = ctx
    this.#agent = agent
    this.#proxy = proxy
    this.#socket = socket
  }

  /** Take up what an earlier DSH left unfinished. */
  async resume() {
    const { seen, calls } = historyOf(this.#ctx, this.#agent.session)
    for (const taskId of Object.keys(seen)) this.watch(taskId)
    const since = calls.find(call => call.isCreate)?.time
    let pageCursor
    while (since && pageCursor !== null && !this.#isClosed) {
      const page = await this.#ask({ action: 'list', limit: 20, pageCursor })
      const recent = (page.items ?? []).filter(card => card.createdAt >= since)
      for (const { taskId, parentSessionId } of recent) {
        if (parentSessionId === this.#agent.session.header.id) this.watch(taskId)
      }
      pageCursor = recent.length ? page.pageCursor : null
    }
  }

  async watch(taskId) {
    if (this.#watched.has(taskId)) return
    this.#watched.add(taskId)
    while (!this.#isClosed && !this.#hasSeen({ taskId, news: 'end' })) {
      const reply = await this.#wait(taskId)
      if (reply.code === 'TASK_NOT_FOUND') return // the home was restored, or is another
      const isRevoked = reply.code === 'TASK_SOURCE_REVOKED'
      const card = isRevoked ? { taskId, status: 'revoked' } : reply.items?.[0]
      if (card) {
        this.#ready.set(taskId, sighting(card, true))
        this.wake()
        if (!card.attention) return
      } else if (!this.#ready.get(taskId)?.news.startsWith('stall-')) {
        this.#ready.delete(taskId) // a stall ends only one wait, so its absence says nothing
      }
      // A task that waits for an approval answers at once, so this pause sets the pace. A missing
      // socket means that the owner stopped the daemon, which asking again would undo.
      do await pause(PAUSE_MS)
      while (!this.#isClosed && !existsSync(this.#socket))
    }
  }

  /** A busy agent may yet see the news by itself, so it is told only once it is idle. */
  async wake() {
    await pause(GATHER_MS)
    if (this.#isClosed || this.#agent.status !== 'idle') return
    const fresh = [...this.#ready.values()].filter(
      each => !this.#hasSeen(each) && !this.#sent.has(each.taskId + each.news),
    )
    if (!fresh.length) return
    for (const { taskId, news } of fresh) this.#sent.add(taskId + news)
    try {
      this.#agent.followup(notice(fresh))
    } catch (error) {
      this.#ctx.logger.warn(`${NAME}: cannot wake the conversation: ${error.message}`)
    }
  }

  close() {
    this.#isClosed = true
  }

  #hasSeen({ taskId, news }) {
    return historyOf(this.#ctx, this.#agent.session).seen[taskId]?.includes(news)
  }

  async #wait(taskId) {
    // A long wait would hide that an approval has been answered.
    const isAsking = this.#ready.has(taskId) && !this.#ready.get(taskId).news.startsWith('stall-')
    const isLong = longWaits < MAX_LONG_WAITS && !isAsking
    longWaits += Number(isLong)
    const waitSeconds = isLong ? WAIT_SECONDS : 0
    const reply = await this.#ask({ action: 'wait', taskIds: [taskId], waitSeconds })
    longWaits -= Number(isLong)
    return reply
  }

  /** With no caller, because the model sees none of the reply. A lost proxy gives an empty one. */
  #ask(args) {
    return this.#proxy.call('persona_task', args).then(
      ({ reply }) => reply,
      () => ({}),
    )
  }
}

function inWords({ taskId, status, news }) {
  if (news === 'end') return `${taskId} is ready: ${status}.`
  if (news.startsWith('question-')) return `${taskId} has a question, which send answers.`
  if (news.startsWith('stall-')) return `${taskId} has been silent for a long time.`
  return `${taskId} is ${status}, and waits for the owner to answer ${news}.`
}

function notice(sightings) {
  const lines = sightings.map(inWords)
  const heading = 'Notice from persona-tasks, not from the user. persona_task status tells more.'
  return {
    id: randomUUID(),
    role: 'user',
    content: [{ type: 'text', text: [heading, ...lines].join('\n') }],
    source: {
      kind: NAME,
      form: 'notice',
      summary: lines[0],
      sightings: sightings.map(each => ({ ...each, isOwn: true })),
    },
  }
}
