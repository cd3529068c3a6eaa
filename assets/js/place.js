// Where a conversation opens: where the reader left this entry of the tab's history, at the address's row, or at its end.
import { useLayoutEffect, useRef } from "react";
import { flushSync } from "react-dom";
import { useLocation, useNavigate, useNavigationType } from "react-router";
import { blockAt, currentPlace, returnTo, rowAt, scrollToEnd, showInTranscript } from "./scroll.js";
import { setView } from "./view.js";

const MOST_MARKS = 200;
const unfold = (seq) => flushSync(() => setView("unfolded", seq));
let marking, dropRowFromAddress;

/** The ranges of `row` that hold one of the words, however its text is cut into elements. */
function rangesOf(row, words) {
  const walker = document.createTreeWalker(row, NodeFilter.SHOW_TEXT);
  const nodes = [];
  let text = "";
  for (let node; (node = walker.nextNode()); text += node.data) nodes.push({ node, start: text.length });
  const point = (at, extra) => {
    const { node, start } = nodes.findLast((each) => each.start <= at);
    return [node, at - start + extra];
  };
  const pattern = new RegExp(words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "gi");
  const ranges = [];
  for (const { index, 0: word } of text.matchAll(pattern)) {
    const [node, offset] = point(index, 0);
    if (/^\w\w/.test(`${node.data[offset - 1] ?? ""} `[0] + word)) continue; // Inside another word.
    const range = new Range();
    range.setStart(node, offset);
    range.setEnd(...point(index + word.length - 1, 1));
    if (ranges.push(range) === MOST_MARKS) break;
  }
  return ranges;
}

/** Marks the row and the words in it, and gives the first of them. */
function mark(seq, words) {
  const row = rowAt(seq);
  if (!row) return;
  for (let card = row.closest("details"); card; card = card.parentElement.closest("details")) card.open = true;
  row.dataset.found = "";
  if (!words.length) return row;
  // Highlights leave React's elements alone, but go with their text: when code is coloured, for one.
  const highlight = () => {
    const ranges = rangesOf(row, words);
    CSS.highlights?.set("found", new Highlight(...ranges));
    return ranges[0];
  };
  marking?.disconnect();
  marking = new MutationObserver(highlight);
  marking.observe(row, { subtree: true, childList: true, characterData: true });
  unfold(seq);
  return highlight() ?? row;
}

/** Shows row `seq`, which has been drawn. */
function reveal(seq, words = []) {
  const target = mark(seq, words);
  if (target) showInTranscript(target);
  else scrollToEnd();
}

/** The router's own key is the same for every page that was loaded afresh. */
function keyOfEntry() {
  if (!history.state?.entry) history.replaceState({ ...history.state, entry: Math.random() }, "");
  return `inlay.place.${history.state.entry}`;
}

function destination(key, at, words) {
  const seq = /^\d{1,9}$/.test(at) ? Number(at) : 0;
  const left = sessionStorage.getItem(key);
  const place = JSON.parse(left);
  if (!place) return seq ? { seq, arrive: () => reveal(seq, words) } : {};
  const arrive = () => {
    mark(seq, words);
    if (blockAt(place)?.offsetHeight < place.height - 1) unfold(place.seq);
    returnTo(place);
  };
  return { seq: place.seq, maybeNewest: true, arrive };
}

/** Calls `open({seq, maybeNewest, arrive})` whenever the address asks for another conversation or row. */
export function useOpening(base, at, open) {
  const [location, how, navigate] = [useLocation(), useNavigationType(), useNavigate()];
  const opened = useRef();
  useLayoutEffect(() => {
    const key = keyOfEntry();
    const query = new URLSearchParams(location.search);
    const words = (query.get("mark") ?? "").split(" ").filter(Boolean);
    // An address that is replaced by one without a row, such as by a switch of agent, moves nothing.
    const stays = opened.current?.base === base && !at && (how === "REPLACE" || (how === "PUSH" && !opened.current.at));
    opened.current = { base, at };
    if (!stays) open(destination(key, at, words));

    for (const name of ["at", "mark"]) query.delete(name);
    dropRowFromAddress = () => at && navigate({ search: query.toString() }, { replace: true });
    const remember = () => {
      const place = currentPlace();
      if (place) sessionStorage.setItem(key, JSON.stringify(place));
      else sessionStorage.removeItem(key);
    };
    addEventListener("pagehide", remember);
    return () => {
      remember();
      removeEventListener("pagehide", remember);
      dropRowFromAddress = null;
    };
  }, [base, location.key]);
}

export const dropRow = () => dropRowFromAddress?.();

/** The reader has gone to the end, so a reload should too. */
export function leaveRow() {
  dropRow();
  scrollToEnd();
}
