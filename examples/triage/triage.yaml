id: triage
title: Ticket triage
description: A pipeline that summarises one support ticket and drafts the next step.
entry: summarise
inputs:
  plan: {enum: [free, business], default: free}
nodes:
  summarise:
    type: llm
    system: Summarise the support ticket in one sentence.
    output: summary
    next: route
  route:
    type: branch
    cases:
      - when: "plan == 'business' or 'outage' in message | lower"
        next: escalate
    next: acknowledge
  escalate:
    type: llm
    prompt: "Write an urgent one-line message to our engineer, asking them to fix this now: {{ summary }}"
    output: alert
  acknowledge:
    type: llm
    prompt: "Write two friendly sentences telling the customer that we are looking into this: {{ summary }}"
    output: acknowledgement
