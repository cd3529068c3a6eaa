id: reviewer
title: Incident reviewer
entry: compare
nodes:
  compare:
    type: llm
    system: You check an incident's timeline against the monitoring log. You never see the draft.
    output: review
    output_schema:
      type: object
      properties:
        timeline_is_wrong: {type: boolean}
        comment: {type: string}
      required: [timeline_is_wrong, comment]
      additionalProperties: false
