// The rows hook: holds a window of one conversation's rows, keeps it current, and has it drawn.
import { useLayoutEffect } from "react";
import { flushSync } from "react-dom";
import { create } from "zustand";
import { getJson } from "./fetching.js";
import { Fold } from "./fold.js";
import { leaveRow, useOpening } from "./place.js";
import { currentPlace, returnTo, scrollToEnd, stopFollowing } from "./scroll.js";
import { listen } from "./socket.js";
import { setView } from "./view.js";

const PAGE_ROWS = 200;
const RETRY_MS = 1000;
const FINAL_STATUSES = [401, 403, 404, 409, 422];

const EMPTY = { pages: [], calls: {}, newest: {}, branches: [], state: null, problem: null, deleted: false, dropped: false };
export const useTranscript = create(() => EMPTY);

let current;

class Window {
  shown = { ...EMPTY, paging: false };
  rows = new Map();
  // Rows by page. Only a page that changed gets a new array, so only it is drawn again.
  pages = new Map();
  changedPages = new Set();
  openings = 0;
  restUntil = 0;

  constructor(base) {
    this.base = base;
    current?.close();
    current = this;
    useTranscript.setState(EMPTY, true);
  }

  close() {
    this.closed = true;
    this.hangUp?.();
  }

  /** At the end, or with row `seq` drawn, which `arrive` then shows. With `branch`, on the branch of that row. */
  async open({ seq, maybeNewest, arrive, branch = 0 } = {}) {
    const opening = ++this.openings;
    this.hangUp?.();
    const snapshot = await this.snapshotAt(seq, maybeNewest, branch);
    if (!snapshot || opening !== this.openings) return;
    const isFirst = !this.fold;
    // Until now the old rows have stayed, so that a change of branch does not blank the page.
    for (const held of [this.rows, this.pages, this.changedPages]) held.clear();
    Object.assign(this.shown, { calls: {}, newest: {}, paging: false });
    const { rows } = (this.fold = new Fold(snapshot, this.put));
    const firstInSight = isFirst && !seq ? startOfLastScreen(rows) : 0;
    if (firstInSight > 0) {
      rows.slice(firstInSight).forEach(this.put);
      this.draw();
      await afterPaint();
    }
    rows.forEach(this.put);
    if (seq) stopFollowing();
    this.draw();
    if (!this.closed) arrive?.();
    if (opening === this.openings) this.follow();
  }

  async snapshotAt(seq, maybeNewest, branch) {
    const fetch = (query) => this.fetch({ ...query, ...(branch && { branch }) });
    const holds = (snapshot) => snapshot.rows.some((row) => row.seq === seq);
    let snapshot = (!seq || maybeNewest) && (await fetch());
    if (!seq || snapshot?.rows?.[0]?.seq <= seq) return snapshot;
    snapshot = await fetch({ before_seq: seq + PAGE_ROWS / 2 });
    if (!snapshot || holds(snapshot) || seq > snapshot.conversation.last_seq) return snapshot;
    // Long rows after it have filled the page, or it is on another branch.
    if (snapshot.rows[0]?.seq > seq && snapshot.has_earlier) snapshot = await fetch({ after_seq: seq - 1 });
    return !snapshot || holds(snapshot) || maybeNewest || branch ? snapshot : this.snapshotAt(seq, false, seq);
  }

  /** Shows the rows of another branch in place of these, at the same place. */
  swap(branch) {
    const place = currentPlace();
    const arrive = () => (place ? returnTo(place) : scrollToEnd());
    return this.open({ seq: place?.seq, maybeNewest: true, arrive, branch });
  }

  async page(anchor) {
    if (this.shown.paging) return;
    const { fold } = this;
    this.draw({ paging: true });
    const snapshot = await this.fetch({ ...anchor, branch: fold.rows.at(-1).seq });
    if (!snapshot || fold !== this.fold) return;
    fold.addPage(snapshot);
    this.draw({ paging: false });
  }

  /** Keeps trying while the server is away. Gives nothing after a refusal, or once the window is closed. */
  async fetch(query) {
    while (!this.closed) {
      const answer = await getJson(`${this.base}?${new URLSearchParams(query)}`.replace(/\?$/, "")).catch(() => null);
      // If the socket is away too, its next attempt says so again.
      this.shown.dropped = false;
      if (answer?.ok) return this.closed ? null : answer.body;
      if (answer && FINAL_STATUSES.includes(answer.body.status)) return this.draw({ problem: answer.body });
      this.draw({ dropped: true });
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  follow() {
    if (this.closed) return;
    const { fold } = this;
    const receive = (events) => {
      for (const event of events) if (!fold.needsSnapshot) this.apply(event);
      if (fold.needsSnapshot) this.swap(fold.shown ? 0 : fold.rows.at(-1).seq);
      else this.drawSoon();
    };
    // The server resends every row after the cursor whole, so resuming loses and repeats nothing.
    const path = () => `${this.base}/socket?merge=true&after_seq=${fold.cursor}`;
    this.hangUp = listen(path, receive, () => this.draw({ dropped: true }));
  }

  apply({ event, data }) {
    this.fold.apply({ event, data });
    if (event === "state") {
      Object.assign(this.shown, { problem: null, dropped: false });
    } else if (event === "error") {
      this.shown.problem = data;
      if (FINAL_STATUSES.includes(data.status)) this.hangUp();
    } else if (event === "deleted") {
      Object.assign(this.shown, EMPTY, { deleted: true });
      this.pages.clear();
      this.changedPages.clear();
      this.hangUp();
    }
  }

  put = (row) => {
    const { calls, newest } = this.shown;
    this.rows.set(row.seq, row);
    this.changedPages.add(Math.floor(row.seq / PAGE_ROWS));
    const kindInTurn = `${row.kind} ${row.turn}`;
    if (row.seq >= (newest[kindInTurn]?.seq ?? 0)) newest[kindInTurn] = row;
    if (row.data.call_id) calls[`${row.kind} ${row.data.call_id}`] = row;
  };

  draw(changes) {
    Object.assign(this.shown, changes);
    // A hidden tab is drawn once, for its title and its place, and catches up when it is shown.
    if (this.closed || (document.hidden && this.hangUp)) return;
    for (const number of this.changedPages) {
      const rows = Array.from({ length: PAGE_ROWS }, (_, index) => this.rows.get(number * PAGE_ROWS + index));
      this.pages.set(number, { number, rows: rows.filter(Boolean) });
    }
    this.changedPages.clear();
    const pages = [...this.pages.values()].sort((one, other) => one.number - other.number);
    this.shown.pages = pages;
    if (this.fold && !this.shown.deleted) {
      const { rows, state, branches, has_earlier, has_later, shown } = this.fold;
      const drawn = this.rows.size === rows.length;
      Object.assign(this.shown, { state, branches, has_earlier: has_earlier && drawn, has_later, viewing: !shown });
    }
    flushSync(() => useTranscript.setState({ ...this.shown }));
  }

  /** Rests twice as long as the last drawing took, so that no reply is heavy enough to freeze the page. */
  drawSoon() {
    this.timer ??= setTimeout(() => {
      const began = performance.now();
      this.timer = null;
      this.draw();
      document.body.getBoundingClientRect(); // Forces the layout, so that it is counted.
      this.restUntil = performance.now() + 2 * (performance.now() - began);
    }, this.restUntil - performance.now());
  }
}

/** The index from which the rows fill the window. It guesses their heights low, or the rest would push them down. */
function startOfLastScreen(rows) {
  const leastHeight = ({ kind, path, text }) => (text && !path && (kind === "user" || kind === "assistant") ? 60 + text.length / 6 : 8);
  let height = 0;
  return rows.findLastIndex((row) => (height += leastHeight(row)) >= innerHeight);
}

// A hidden tab paints nothing, so there is nothing to wait for.
const afterPaint = () => document.hidden || new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve, 30)));

/** Opens the conversation at `base`, at its end or around row `at`, for as long as it is mounted. */
export function Follow({ base, at }) {
  useOpening(base, at, (destination) => {
    for (const onRow of ["editing", "unfolded"]) setView(onRow, 0);
    new Window(base).open(destination);
    scrollToEnd();
  });
  useLayoutEffect(() => {
    const catchUp = () => current.drawSoon();
    document.addEventListener("visibilitychange", catchUp);
    return () => {
      document.removeEventListener("visibilitychange", catchUp);
      current.close();
      useTranscript.setState(EMPTY, true);
    };
  }, []);
  return null;
}

export const loadEarlier = () => current.page({ before_seq: current.fold.rows[0].seq });
export const loadLater = () => current.page({ after_seq: current.fold.rows.at(-1).seq });
export const reopen = (destination) => current.open(destination);

export function showNewest() {
  if (current && !current.closed && (current.shown.has_later || current.shown.viewing)) new Window(current.base).open();
  leaveRow();
}

/** Cuts rows into runs of neighbours that share a name. */
export function runsOf(rows, nameOf) {
  const runs = [];
  for (const row of rows) {
    const name = nameOf(row);
    if (name && runs.at(-1)?.name === name) runs.at(-1).rows.push(row);
    else runs.push({ name, first: row, rows: [row] });
  }
  return runs;
}
