// What only this tab cares about, and the few DOM calls that a handler cannot make from the server.
import copyText from "copy-to-clipboard";
import { useEffect } from "react";
import { useLocation, useParams, useSearchParams } from "react-router";
import { createStore, useStore } from "zustand";

// A store for each value, so that a change is not checked against every row that watches another.
const stores = {};
const storeOf = (name) => (stores[name] ??= createStore(() => undefined));

export const useView = (name, fallback) => useStore(storeOf(name), (value) => value ?? fallback);
export const getView = (name) => storeOf(name).getState();
export const setView = (name, value) => storeOf(name).setState(() => value, true);

let typing;
export function setViewSoon(name, value, pause) {
  clearTimeout(typing);
  typing = setTimeout(setView, pause, name, value);
}

export const usePath = () => useLocation().pathname;
export const useRouteParam = (name) => useParams()[name] ?? "";
export const useQueryParam = (name) => useSearchParams()[0].get(name) ?? "";

export function Watch({ value, onChange }) {
  useEffect(() => {
    if (value) onChange(value);
  }, [JSON.stringify(value)]);
  return null;
}

export function openDialog(id) {
  const dialog = document.getElementById(id);
  dialog.querySelector("form")?.reset();
  dialog.showModal();
  dialog.querySelector("input[name]")?.select();
}

export const focus = (selector) => document.querySelector(selector)?.focus();
export const isNarrow = () => matchMedia("(max-width: 800px)").matches;
export const closeDialog = (id) => document.getElementById(id).close();
export const closeMenu = (id) => document.getElementById(id).hidePopover();
// Reflex cancels the submit event of every form, and this way fires none.
export const submitForm = (id) => document.getElementById(id).submit();
export const resetForm = (id) => document.getElementById(id)?.reset();
export const leaveFor = (url) => location.assign(url);
export function signInAgain() {
  const here = location.pathname + location.search;
  leaveFor(here === "/" ? "/signin" : `/signin?next=${encodeURIComponent(here)}`);
}
export const minutesBehindUtc = () => new Date().getTimezoneOffset();

export async function copy({ currentTarget: button }, text) {
  if (!(await copyText(text))) return;
  button.dataset.copied = "";
  setTimeout(() => delete button.dataset.copied, 1500);
}

// Each page mounts its own sidebar, which would otherwise jump to the top.
let keptScroll = 0;
export function keepScroll(element) {
  if (keptScroll) element.scrollTop = keptScroll;
  element.onscroll = () => (keptScroll = element.scrollTop);
  return () => (element.onscroll = null);
}

// Its search box would also lose the focus, and what was typed just before, which `setViewSoon` has yet to store.
let keptWords = "";
let keptCaret;
export function keepWords(input) {
  if (keptWords) input.value = keptWords;
  if (keptCaret) {
    input.focus();
    input.setSelectionRange(...keptCaret);
  }
  return () => {
    keptWords = input.value;
    keptCaret = input === document.activeElement && [input.selectionStart, input.selectionEnd, input.selectionDirection];
    queueMicrotask(() => (keptCaret = null)); // The next page may have no sidebar.
  };
}

/** Whether a box that appears may take the focus. */
export const isFocusFree = () => typeof document === "undefined" || !document.activeElement?.matches("[type=search]");

// A shortcut presses whichever control declares it, so it works exactly when that control is on offer.
function pressShortcut(event) {
  // Typing is no shortcut, and looking for one walks the whole page.
  if (!(event.ctrlKey || event.metaKey || event.altKey || event.key === "Escape")) return;
  if (event.isComposing || !event.key || document.querySelector("dialog[open], :popover-open")) return;
  const held = [(event.ctrlKey || event.metaKey) && "Control", event.altKey && "Alt", event.shiftKey && "Shift"];
  const keys = [...held.filter(Boolean), event.key].join("+");
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(keys)}" i]`);
  if (!control) return;
  event.preventDefault();
  control.click();
  requestAnimationFrame(() => control.matches("input, textarea") && control.focus());
}

if (typeof document !== "undefined") {
  document.addEventListener("keydown", pressShortcut);
  const noteVisibility = () => setView("hidden", document.hidden);
  document.addEventListener("visibilitychange", noteVisibility);
  noteVisibility();
}
