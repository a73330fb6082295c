- id: dorkos-validate
  name: dorkos validate
  description: Checks the staged skills, tasks, agent and flow files. Needs dorkos on PATH.
  entry: dorkos validate --staged
  language: system
  pass_filenames: false
  files: (^|/)(\.dork/|\.agents/|\.claude/settings|\.mcp\.json$|AGENTS\.md$|WORKFLOW\.md$)
