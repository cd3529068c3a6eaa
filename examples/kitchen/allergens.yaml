id: allergens
title: Allergen check
description: Lists the allergens in a recipe. The kitchen helper runs it as a subagent.
entry: list
inputs:
  recipe: {type: string, default: ""}
nodes:
  list:
    type: llm
    system: You list the common allergens in a recipe.
    prompt: "{{ recipe or message }}"
    output: found
    output_schema:
      type: object
      properties:
        names: {type: array, items: {type: string}}
      required: [names]
      additionalProperties: false
