// What a person has asked the server to do and has no answer to yet. Each action has a ticket, which the
// server answers once, so it can be sent again on every new connection.
import { ReflexEvent } from "$/utils/state";
import { eventLoop } from "$/utils/context-registry";
import { getView, setView } from "./view.js";

const unanswered = new Map();
const answered = new Set();
let control, clicked, clickHasActed;

export const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
export const goTo = (path) => eventLoop.addEvents([ReflexEvent("_redirect", { path })]);
export const leaveIfOpen = (ids) => ids.includes(location.pathname.split("/")[2]) && goTo("/");
export const showProblem = (text) => setView("problem", text);

const wanted = () => [...unanswered.values()].filter((action) => !action.takenBack);
const list = () => setView("under_way", wanted().map(({ name, label }) => ({ name, label })));

// Reflex would queue the event until the server is back, where nobody could see it or take it back.
function send({ event, ticket }) {
  if (!getView("offline")) eventLoop.addEvents([{ ...event, payload: { ...event.payload, ticket } }], [], { temporal: true });
}

export const sendAgain = () => wanted().forEach(send);

/** Does nothing, and says so, while an action of this name is under way. `onDone` gets the handler's result. */
export function perform(event, label, onDone, name = JSON.stringify(event)) {
  clickHasActed = true;
  if (wanted().some((action) => action.name === name)) return false;
  const action = { ticket: randomKey(), event, label, onDone, name, control };
  unanswered.set(action.ticket, action);
  control?.setAttribute("aria-busy", "true");
  showProblem("");
  list();
  send(action);
  return true;
}

/** It is not sent again. If the server has it already, its answer still counts. */
export function takeBack(name) {
  for (const action of wanted().filter((each) => each.name === name)) {
    action.takenBack = true;
    action.control?.removeAttribute("aria-busy");
    list();
  }
}

/** `answers` are the server's latest, by ticket. */
export function receive(answers) {
  for (const [ticket, { problem, result }] of Object.entries(answers)) {
    if (answered.has(ticket)) continue;
    answered.add(ticket);
    const action = unanswered.get(ticket);
    unanswered.delete(ticket);
    action?.control?.removeAttribute("aria-busy");
    if (problem) showProblem(problem);
    else action?.onDone?.(result);
  }
  list();
}

function noteControl(element) {
  control = element;
  setTimeout(() => (control = null));
}

const pressedBy = (event) => event.target.closest?.("button, a, summary");

// The page often changes between the two halves of a double click, and the second half then lands on
// whatever has taken the control's place.
const isLeftOver = (event) => event.detail > 1 && (clickHasActed || clicked?.isConnected === false) && !pressedBy(event)?.dataset.repeatable;

function noteClick(event) {
  const pressed = pressedBy(event);
  if (event.detail < 2) [clicked, clickHasActed] = [pressed, false];
  else if (pressed && isLeftOver(event)) {
    event.preventDefault();
    event.stopPropagation();
  }
  noteControl(pressed);
}

if (typeof document !== "undefined") {
  addEventListener("click", noteClick, true);
  // It would take the focus from a text box that the first half opened.
  addEventListener("mousedown", (event) => isLeftOver(event) && event.preventDefault(), true);
  addEventListener("submit", ({ target }) => noteControl(target.querySelector("[type=submit]")), true);
  // A key that is held down would press a button over and over.
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.target.matches("button") && event.preventDefault(), true);
}
