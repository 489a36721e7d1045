// A small MCP client of `persona-tasks mcp`, which lists the tools and starts the daemon.
import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'

const GREETING = {
  protocolVersion: '2025-06-18',
  capabilities: {},
  clientInfo: { name: 'persona-tasks-dsh', version: '1' },
}

// Longer than the proxy itself waits for any call.
const ANSWER_MS = 3700 * 1000

// The proxy cannot decode a lone surrogate, and would leave the whole request unanswered.
const wellFormed = (_, value) => (typeof value === 'string' ? value.toWellFormed() : value)

class Process {
  hasEnded = false
  #child
  #waiting = new Map()
  #lastId = 0

  constructor([program, ...args]) {
    // It gets DSH's environment, of which the daemon keeps only what a `pass_env` names.
    this.#child = spawn(program, args, { stdio: ['pipe', 'pipe', 'ignore'] })
    const end = cause => {
      this.hasEnded = true
      const advice = 'Try again, or run `persona-tasks doctor`.'
      for (const { reject } of this.#waiting.values()) {
        reject(new Error(`${program} gave no answer (${cause}). ${advice}`))
      }
      this.#waiting.clear()
    }
    this.#child.on('error', error => end(error.code))
    this.#child.on('close', (code, signal) => end(signal ?? `exit status ${code}`))
    this.#child.stdin.on('error', error => end(error.code))
    createInterface({ input: this.#child.stdout }).on('line', line => this.#receive(line))
    this.greeted = this.request('initialize', GREETING).then(() =>
      this.#send({ method: 'notifications/initialized' }),
    )
  }

  request(method, params) {
    const hung = setTimeout(() => this.#child.kill('SIGKILL'), ANSWER_MS).unref()
    return new Promise((resolve, reject) => {
      const id = ++this.#lastId
      this.#waiting.set(id, { resolve, reject })
      this.#send({ id, method, params })
    }).finally(() => clearTimeout(hung))
  }

  close() {
    this.#child.stdin.end()
  }

  #send(message) {
    this.#child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message }, wellFormed)}\n`)
  }

  #receive(line) {
    let message
    try {
      message = JSON.parse(line)
    } catch {
      return // a wrapper script's chatter must not bring DSH down
    }
    const waiter = this.#waiting.get(message?.id)
    if (!waiter) return
    this.#waiting.delete(message.id)
    if (message.error) waiter.reject(new Error(message.error.message))
    else waiter.resolve(message.result)
  }
}

export class Proxy {
  #command
  #process

  constructor(command) {
    this.#command = command
  }

  async tools() {
    return (await this.#request('tools/list', {})).tools
  }

  /** Gives `{ reply, navigation }`. A refusal is a reply whose status is "error". */
  async call(name, args, caller) {
    const _meta = caller && { 'persona-tasks/caller': caller }
    const result = await this.#request('tools/call', { name, arguments: args, _meta })
    return { reply: result.structuredContent, navigation: result._meta['persona-tasks/navigation'] }
  }

  close() {
    this.#process?.close()
  }

  async #request(method, params) {
    if (!this.#process || this.#process.hasEnded) this.#process = new Process(this.#command)
    const current = this.#process
    await current.greeted
    return current.request(method, params)
  }
}
