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
    system: You work in customer support.
    prompt: >-
      Write an urgent one-line request to an engineer, starting with "Please fix". The problem: {{ summary }}
    output: alert
  acknowledge:
    type: llm
    system: You work in customer support.
    prompt: >-
      Write two friendly sentences to this customer, starting with "Thank you". Say that we are looking into
      it. The problem: {{ summary }}
    output: acknowledgement
