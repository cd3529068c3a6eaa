// Files on their way into a draft. The draft lists each from the moment it is chosen, so that a reload can
// say that one never arrived.
import { useEffect, useState } from "react";
import { create } from "zustand";
import { randomKey, showProblem } from "./actions.js";
import { draftOf, editDraft, editFile } from "./drafts.js";
import { focus } from "./view.js";

// The share that has been sent of each file that this tab is uploading, by its key in the draft.
const useProgress = create(() => ({}));
const requests = new Map();
// One at a time, which leaves the browser's other connections free.
let queue = Promise.resolve();

export const useSent = (key) => useProgress((sent) => sent[key] ?? -1);
export const useUploading = (files) => useProgress((sent) => files.some(({ key }) => sent[key] !== undefined));
const setSent = (key, share) => useProgress.setState({ [key]: share });

function send(file, key, done) {
  if (useProgress.getState()[key] === undefined) return done();
  // Only XMLHttpRequest reports an upload's progress.
  const request = new XMLHttpRequest();
  requests.set(key, request);
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => requests.has(key) && setSent(key, total ? loaded / total : 1);
  request.onloadend = () => {
    const { status, response } = request;
    editFile(key, status === 201 ? response : { problem: response?.detail, status });
    forget(key);
    done();
  };
  request.open("POST", `/api/files?name=${encodeURIComponent(file.name.toWellFormed?.() ?? file.name)}`);
  request.send(file);
}

function forget(key) {
  requests.delete(key);
  setSent(key, undefined);
}

function attach(scope, files, { most, tooMany }) {
  const room = most - draftOf(scope).files.filter(({ id, key }) => id || useProgress.getState()[key] !== undefined).length;
  showProblem(files.length > room ? tooMany : "");
  for (const file of files.slice(0, Math.max(room, 0))) {
    const key = randomKey();
    setSent(key, 0);
    editDraft(scope, { files: [...draftOf(scope).files, { key, name: file.name }] });
    queue = queue.then(() => new Promise((done) => send(file, key, done)));
  }
  focus(".composer textarea");
}

export const chooseFiles = ({ currentTarget }) => currentTarget.form.querySelector("[type=file]").click();

export function attachChosen({ target: input }, scope, rules) {
  attach(scope, [...input.files], rules);
  input.value = "";
}

/** A long list scrolls, and the message would be sent without a file whose refusal nobody saw. */
export function showRefusal(alert) {
  alert?.closest("li").scrollIntoView({ block: "nearest" });
}

export function removeFile(scope, { key, id }) {
  const request = requests.get(key);
  editDraft(scope, { files: draftOf(scope).files.filter((each) => each.key !== key) });
  forget(key);
  request?.abort();
  // If this is lost, the server erases the file after a day.
  if (id) fetch(`/api/files/${id}`, { method: "DELETE" }).catch(() => {});
}

/** Takes files that are pasted or dropped anywhere on the page. True while some are dragged over it. */
export function useDropAndPaste(scope, rules) {
  const [dragging, setDragging] = useState(false);
  useEffect(() => {
    const listening = new AbortController();
    const on = (name, listener) => addEventListener(name, listener, { signal: listening.signal });
    const isOurs = (data) => data?.types.includes("Files") && !document.querySelector("dialog[open]");
    let leaving;
    on("dragover", (event) => {
      if (!isOurs(event.dataTransfer)) return;
      event.preventDefault();
      setDragging(true);
      // A drag that is cancelled or leaves the window has no reliable event, but this one stops repeating.
      clearTimeout(leaving);
      leaving = setTimeout(setDragging, 600, false);
    });
    on("drop", (event) => {
      if (!isOurs(event.dataTransfer)) return;
      event.preventDefault();
      setDragging(false);
      attach(scope, [...event.dataTransfer.files], rules);
    });
    on("paste", (event) => {
      const data = event.clipboardData;
      // Office programs put a picture of the copied text beside the text.
      if (!isOurs(data) || (data.types.includes("text/html") && data.getData("text/plain").trim())) return;
      event.preventDefault();
      attach(scope, [...data.files], rules);
    });
    return () => listening.abort();
  }, [scope]);
  return dragging;
}
