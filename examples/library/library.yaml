id: library
title: Workshop handbook
description: Answers from a folder of documents and cites them. Try "When is the workshop open?"
entry: find
nodes:
  find:
    type: tool
    tool: search_documents
    arguments: {question: "{{ message }}"}
    output: passages
    next: answer
  answer:
    type: llm
    system: |
      Answer from these passages alone. After each fact, cite its source in square brackets.
      {% for passage in passages %}
      [{{ passage.source }}] {{ passage.text }}
      {% else %}
      No passage matches. Say that the documents do not cover the question.
      {% endfor %}
    output: answer
    next: wait
  wait: {type: user_turn, next: find}
