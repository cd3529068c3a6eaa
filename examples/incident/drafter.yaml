id: drafter
title: Incident drafter
native: codex
grant: {max_turns: 3, retain_sessions: true}
