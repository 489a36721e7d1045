// The persona's tools as a native DSH plugin. DSH's own MCP client would not say who is calling.
import { setTimeout as sleep } from 'node:timers/promises'

import { callerOf } from './caller.mjs'
import { NAME, NAVIGATION, SIGHTINGS, history, sightingsIn } from './history.mjs'
import { Proxy } from './proxy.mjs'
import { Recall } from './recall.mjs'
import { Waker } from './waker.mjs'

export const name = NAME
export const inject = ['agents', 'sessionProjections', 'tools']

const START_MS = 30_000

/** `persona-tasks connect dsh` writes the config: the proxy's command and the daemon's socket. */
export function apply(ctx, { command, socket }) {
  const proxy = new Proxy(command)
  const wakers = new Map()
  const recalls = new WeakMap()
  let hasTools = false
  let isLearning = false

  function attend(agent) {
    if (!hasTools || wakers.has(agent)) return
    wakers.set(agent, new Waker(ctx, agent, proxy, socket))
    wakers.get(agent).resume()
    if (isLearning) recalls.set(agent, new Recall(ctx, agent.session, proxy, socket))
  }

  async function call(tool, args, { agent, callId }) {
    const caller = agent && callerOf(ctx, agent.session, callId)
    const answer = await proxy.call(tool, args, caller)
    if (answer.reply.status === 'error') throw new Error(JSON.stringify(answer.reply))
    for (const { taskId, isOwn } of sightingsIn(answer)) {
      if (isOwn) wakers.get(agent)?.watch(taskId)
    }
    return answer
  }

  async function offerTools() {
    const tools = await proxy.tools()
    if (!tools.length) return proxy.close() // as inside a worker
    ctx.sessionProjections.register(history)
    for (const tool of tools) ctx.tools.register(definition(tool, call))
    hasTools = true
    isLearning = tools.some(tool => tool.name === 'persona_learn')
    ctx.agents.list().forEach(attend)
  }

  const offered = Promise.race([
    offerTools().catch(error => ctx.logger.error(`${NAME}: ${error.message}`)),
    sleep(START_MS, undefined, { ref: false }),
  ])
  // DSH opens conversations while plugins still load, and the first turn would lack the tools.
  ctx.on('agent/created', ({ agent }) => offered.then(() => attend(agent)))
  ctx.on('agent/pre-step', async ({ agent, step, signal }, next) => {
    const decision = await next() // DSH compacts in here
    // A turn that has nothing to begin with ends, unless a message is added.
    if (decision.kind === 'reject' || (step === 1 && !decision.messages.length)) return decision
    const recalled = await recalls.get(agent)?.before(decision.messages, signal)
    return recalled ? { ...decision, messages: [...decision.messages, recalled] } : decision
  })
  ctx.on('agent/status', ({ agent }) => void wakers.get(agent)?.wake())
  ctx.on('agent/disposed', ({ agent }) => {
    wakers.get(agent)?.close()
    wakers.delete(agent)
  })
  ctx.effect(() => () => {
    for (const waker of wakers.values()) waker.close()
    proxy.close()
  })
}

function definition({ name, description, inputSchema }, call) {
  return {
    name,
    description,
    parameters: inputSchema,
    output: {
      schema: { type: 'object' },
      render: (_, { reply }) => [{ type: 'text', text: JSON.stringify(reply) }],
      // DSH logs this beside the result, where a memory plugin can take it.
      presentationMeta: (_, answer) => ({
        [NAVIGATION]: answer.navigation,
        [SIGHTINGS]: sightingsIn(answer),
      }),
    },
    execute: (args, exec) => unlessAborted(call(name, args, exec), exec.signal),
  }
}

/** An interrupted call is only abandoned: its task goes on, and is watched like any other. */
function unlessAborted(work, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(new Error('The call was interrupted. Its task, if any, goes on.'))
    signal.addEventListener('abort', abort)
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort))
  })
}
