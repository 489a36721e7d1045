# Model requests carry neither the session log nor the plugin list, and nothing is reported home.
- {id: session-log-deepseek, disabled: true}
- {id: plugin-package-inventory-deepseek, disabled: true}
- {id: session-telemetry-otel, disabled: true}
# The work ends when the turn does: no subagents, workflows or goals that continue by themselves.
- {id: tool-subagent, disabled: true}
- {id: tool-subagent-fork, disabled: true}
- {id: tool-subagent-control, disabled: true}
- {id: tool-subagent-list-agents, disabled: true}
- {id: tool-workflow, disabled: true}
- {id: tool-goal, disabled: true}
