// Tells the daemon what the person says in one conversation, and brings back what it recalls.
import { randomUUID } from 'node:crypto'
import { request } from 'node:http'
import { json } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'

import { NAME, historyOf, isPersons } from './history.mjs'

const WAIT_MS = 5000 // for which a turn is held up
const REQUEST_MS = 30_000
const MAX_TEXT_CHARS = 64_000 // the daemon refuses more
const NOT_RUNNING = ['ENOENT', 'ECONNREFUSED']

export class Recall {
  #ctx
  #session
  #proxy
  #socket
  #queue = Promise.resolve()
  #hasLostContext = false
  #compactedSeq = null // of the latest compaction that was noticed

  constructor(ctx, session, proxy, socket) {
    this.#ctx = ctx
    this.#session = session
    this.#proxy = proxy
    this.#socket = socket
  }

  /** The message to add to those that enter the next step, if there is anything to say. */
  async before(entering, signal) {
    const history = historyOf(this.#ctx, this.#session)
    const said = entering.filter(({ source }) => isPersons(history, source))
    const isCompacted = ![null, this.#compactedSeq].includes(history.compactedSeq)
    if (!said.length && (!isCompacted || history.isSubagent)) return
    this.#compactedSeq = history.compactedSeq

    const late = sleep(WAIT_MS, null, { ref: false, signal }).catch(() => null)
    const told = this.#queue.then(() => this.#tell(said, isCompacted))
    const inTime = Promise.race([told, late])
    // A late answer is not kept, because its text may be forgotten before the next turn. The
    // daemon takes it for delivered, so it is then told to send everything again.
    this.#queue = Promise.all([told, inTime]).then(([replies, delivered]) => {
      if (replies.length && !delivered) this.#hasLostContext = true
    })
    const replies = await inTime
    if (replies?.length) return recalled(replies)
  }

  /** Gives the replies that have something to say. A first message does the work of `start`. */
  async #tell(said, isCompacted) {
    const replies = []
    this.#hasLostContext ||= isCompacted
    try {
      if (this.#hasLostContext) {
        replies.push(await this.#send({ event: 'compacted' }))
        this.#hasLostContext = false
      }
      for (const { id, content } of said) {
        replies.push(await this.#send({ event: 'message', messageId: id, text: textOf(content) }))
      }
    } catch (error) {
      this.#hasLostContext ||= error.name === 'AbortError' // the daemon may yet answer
      this.#ctx.logger.warn(`${NAME}: cannot recall: ${error.message}`)
    }
    return replies.filter(reply => reply.context)
  }

  async #send(event) {
    const { id, cwd } = this.#session.header
    const body = JSON.stringify({ ...event, sessionId: id, workspace: cwd })
    try {
      return await post(this.#socket, body)
    } catch (error) {
      if (!NOT_RUNNING.includes(error.code)) throw error
      await this.#proxy.call('persona_task', { action: 'inspect' }) // this starts the daemon
      return post(this.#socket, body)
    }
  }
}

/** Not through the proxy: no tool may pass words off as a person's. */
async function post(socketPath, body) {
  const response = await new Promise((resolve, reject) => {
    const target = { socketPath, method: 'POST', path: '/api/v1/hooks.event' }
    const options = { ...target, agent: false, signal: AbortSignal.timeout(REQUEST_MS) }
    request(options, resolve).on('error', reject).end(body)
  })
  const reply = await json(response)
  if (response.statusCode !== 200) throw new Error(reply.message)
  return reply
}

function textOf(content) {
  const texts = content.filter(block => block.type === 'text').map(block => block.text)
  return texts.join('\n').slice(0, MAX_TEXT_CHARS).toWellFormed()
}

function recalled(replies) {
  return {
    id: randomUUID(),
    role: 'user',
    content: replies.map(({ context }) => ({ type: 'text', text: context })),
    source: {
      kind: NAME,
      form: 'notice',
      summary: 'Recalled by persona-tasks.',
      recordIds: replies.flatMap(({ recordIds }) => recordIds),
    },
  }
}
