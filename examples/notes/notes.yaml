id: notes
title: Note keeper
description: Gives your message a heading, and saves it as a note once you approve.
entry: name
nodes:
  name:
    type: llm
    system: Reply with a heading of at most six words for the user's latest note, and nothing else.
    output: heading
    next: save
  save:
    type: tool
    tool: save_note
    arguments: {heading: "{{ heading }}", text: "{{ message }}"}
    output: saved
    next: wait
    on_error: wait
  wait: {type: user_turn, next: name}
approve: [save_note]
