// Unsent text and its caret, kept in the browser. A scope is a conversation's id or "new", with more after
// a dot for its other boxes, or "file." and an agent's id. A draft's key changes with every edit, so the
// server can tell a send that is repeated from a new one.
import { useLayoutEffect, useReducer, useRef } from "react";
import { create } from "zustand";
import { goTo, perform, randomKey, showProblem, takeBack } from "./actions.js";
import { getJson } from "./fetching.js";
import { focus, setView } from "./view.js";

const PREFIX = "inlay.draft.";
const CARET = ".caret";
const WRITER = "inlay.writer";
const NEW = "new";
const FILE = "file";
const BLANK = { text: "", pasted: "", files: [], key: "" };

const useDrafts = create(() => ({}));
const submitted = new Map();
const boxes = new Set();
// Counted from the end, so that a caret stays put when what was sent is cut off before it.
const carets = new Map();
// The conversation that a first message began, while the box that sent it is still on screen.
let begun;

const actual = (scope) => (scope === NEW && begun) || scope;
const stored = (name) => JSON.parse(localStorage.getItem(PREFIX + name));
const storedNames = (start) =>
  Object.keys(localStorage).filter((name) => name.startsWith(PREFIX + start)).map((name) => name.slice(PREFIX.length));
export const draftOf = (scope) => (useDrafts.getState()[actual(scope)] ??= { ...BLANK, ...stored(actual(scope)) });
export const useDraft = (scope) => useDrafts(() => draftOf(scope));

function store(name, value) {
  try {
    if (value) localStorage.setItem(PREFIX + name, JSON.stringify(value));
    else localStorage.removeItem(PREFIX + name);
  } catch {
    // The browser's storage is full; the draft still lasts as long as the tab.
  }
}

export function editDraft(named, changes) {
  const scope = actual(named);
  const before = draftOf(scope);
  const draft = { ...before, ...changes, key: randomKey() };
  useDrafts.setState({ [scope]: draft });
  // An agent's file is stored only while it differs from the `original` that was opened.
  if ((draft.text && draft.text !== draft.original) || draft.pasted || draft.files.length) store(scope, draft);
  // Another tab's draft for this conversation is not this tab's to clear.
  else if (stored(scope)?.key === before.key) [scope, scope + CARET].forEach((name) => store(name, null));
  const sent = submitted.get(scope);
  const hasFiles = sent?.files.every(({ key }) => hasFile(draft, key));
  if (sent && !(hasFiles && draft.text.startsWith(sent.text) && draft.pasted.startsWith(sent.pasted))) takeBack(scope);
}

const hasFile = (draft, key) => draft.files.some((file) => file.key === key);

/** In whichever draft has it by now. */
export function editFile(key, changes) {
  for (const [scope, draft] of Object.entries(useDrafts.getState())) {
    if (hasFile(draft, key)) editDraft(scope, { files: draft.files.map((file) => (file.key === key ? { ...file, ...changes } : file)) });
  }
}

function noteCaret(named, { value, selectionStart, selectionEnd }) {
  const scope = actual(named);
  carets.set(scope, [value.length - selectionStart, value.length - selectionEnd]);
  if (value) store(scope + CARET, carets.get(scope));
}

/** The props that make a text box show and keep the draft of `scope`. */
export function useDraftBox(scope) {
  const ref = useRef();
  const { text } = useDraft(scope);
  const [, redraw] = useReducer((count) => count + 1, 0);
  useLayoutEffect(() => {
    const box = ref.current;
    const fromEnd = carets.get(actual(scope)) ?? stored(scope + CARET) ?? [0, 0];
    const [start, end] = fromEnd.map((distance) => Math.max(0, text.length - distance));
    if (box?.setSelectionRange && (box.selectionStart !== start || box.selectionEnd !== end)) box.setSelectionRange(start, end);
  }, [scope, text]);
  useLayoutEffect(() => {
    boxes.add(scope);
    return () => {
      boxes.delete(scope);
      if (scope === NEW) begun = null;
    };
  }, [scope]);
  const onSelect = ({ target }) => noteCaret(scope, target);
  const onChange = (event) => {
    onSelect(event);
    showProblem("");
    editDraft(scope, { text: event.target.value });
    // A new box has the focus before it listens to the drafts. Unless it is drawn now, React puts its old text back.
    redraw();
  };
  return { ref, value: text, onChange, onSelect };
}

/** Sends the draft with `event`, and drops it once the server has it. What was typed meanwhile stays. */
export function submitDraft(scope, event, label, onDone) {
  const sent = draftOf(scope);
  if (actual(scope) !== scope || !(sent.text.trim() || sent.pasted || sent.files.some(({ id }) => id))) return;
  const settle = (result) => {
    submitted.delete(scope);
    const { text, pasted, files } = draftOf(scope);
    const rest = (now, gone) => (now.startsWith(gone) ? now.slice(gone.length) : now);
    const left = { text: rest(text, sent.text), pasted: rest(pasted, sent.pasted).trimStart(), files: files.filter(({ key }) => !hasFile(sent, key)) };
    if (scope === NEW) moveTo(result, left);
    else editDraft(scope, left);
    onDone?.(result);
  };
  if (perform(event, label, settle, scope)) submitted.set(scope, sent);
}

function moveTo(conversation, left) {
  carets.set(conversation, carets.get(NEW));
  editDraft(NEW, BLANK);
  forgetDrafts(`${NEW}.`);
  if (boxes.has(NEW)) begun = conversation;
  editDraft(conversation, left);
  if (begun) goTo(`/c/${conversation}`);
}

const editScope = (conversation, seq) => `${conversation}.edit.${seq}.text`;

export function openEdit(conversation, seq, text, attachments) {
  const files = (attachments ?? []).map((file) => ({ ...file, key: file.id }));
  if (!draftOf(editScope(conversation, seq)).text) editDraft(editScope(conversation, seq), { text, files });
  setView("editing", seq);
}

export function closeEdit(conversation, seq) {
  takeBack(editScope(conversation, seq));
  forgetDrafts(editScope(conversation, seq));
  // The new branch may have taken the editor's place already.
  if (document.activeElement.matches("body, .editor *")) focus(".composer textarea");
  setView("editing", 0);
}

export function reopenEdit(conversation) {
  const [name] = storedNames(`${conversation}.edit.`);
  if (name) setView("editing", Number(name.split(".")[2]));
}

/** Forgets every scope that begins so. */
export function forgetDrafts(start = "") {
  for (const name of storedNames(start)) store(name, null);
  for (const scope of carets.keys()) if (scope.startsWith(start)) carets.delete(scope);
  useDrafts.setState(Object.fromEntries(Object.entries(useDrafts.getState()).filter(([scope]) => !scope.startsWith(start))), true);
}

/** A conversation may have been deleted anywhere, so the server is asked about those that are not `listed`. */
export function forgetDeleted(listed) {
  for (const id of new Set(storedNames("").map((name) => name.split(".")[0]))) {
    if (id === NEW || id === FILE || listed.includes(id)) continue;
    getJson(`/api/conversations/${id}?limit=1`).then(({ body }) => body.status === 404 && forgetDrafts(id), () => {});
  }
}

/** A sign-in can expire or be replaced with no sign-out, and the next person must not get the drafts. */
export function claimDrafts(user) {
  const writer = localStorage.getItem(WRITER);
  if (writer && writer !== user) forgetDrafts();
  localStorage.setItem(WRITER, user);
}

/** Laying out a very long paste would stall every later keystroke, so it stays out of the text box. */
export function holdLongPaste(event, scope, length) {
  const text = event.clipboardData.getData("text/plain");
  if (text.length < length) return;
  event.preventDefault();
  editDraft(scope, { pasted: [draftOf(scope).pasted, text].filter(Boolean).join("\n\n") });
}

export function submitOnEnter(event) {
  // Safari ends a composition before its Enter arrives, and marks that key only with code 229.
  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing || event.keyCode === 229) return;
  // A phone's keyboard has no Shift+Enter, so there Enter is the new line.
  if (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  event.currentTarget.form.requestSubmit();
}
