id: kitchen
title: Kitchen helper
description: Plans a meal from what is in stock, and orders what is missing once you approve.
entry: cook
inputs:
  diet: {type: string, default: no restrictions}
nodes:
  cook:
    type: llm
    system: >-
      You plan meals for someone whose diet is: {{ diet }}. Look in the pantry first, and ask for the
      oven's state before you suggest baking. Order groceries only when asked to.
    tools: [pantry, order_groceries, oven]
    output: recipe
    next: check
  check:
    type: subagent
    agent: allergens
    inputs: {recipe: "{{ recipe }}"}
    promote: {allergens: found}
    next: wait
  wait: {type: user_turn, next: cook}
client_tools:
  oven:
    description: Whether the user's oven is free at a given hour.
    parameters:
      type: object
      properties:
        hour: {type: integer, minimum: 0, maximum: 23}
      required: [hour]
approve: [order_groceries]
grant: {max_turns: 4}
