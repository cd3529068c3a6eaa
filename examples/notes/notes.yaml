id: notes
title: Note keeper
description: Gives your message a heading, and saves it as a note once you approve.
entry: name
nodes:
  name:
    type: llm
    system: You write short titles.
    # Without a question of its own, a small model answers the note.
    prompt: 'Give this note a title of three words. Write only the title. Note: "{{ message }}"'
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
