// What a shared link shows. It is read without the pages' socket, which a reader who is not signed in lacks.
import { useEffect, useState } from "react";
import { getJson } from "./fetching.js";

const PAGE_ROWS = 100;
const AWAY = { detail: "The server cannot be reached. Reload the page in a moment." };

export function useShared(path) {
  const [shown, setShown] = useState({ rows: [] });
  const [after, setAfter] = useState(0);
  const [signedIn, setSignedIn] = useState();
  useEffect(() => void fetch("/api/me").then(({ ok }) => setSignedIn(ok), () => {}), []);
  useEffect(() => {
    const add = ({ ok, body }) => setShown((old) => (ok ? { ...body, loaded: true, rows: [...old.rows, ...body.rows] } : { problem: body, rows: [] }));
    getJson(`${path}?after_seq=${after}&limit=${PAGE_ROWS}`).then(add, () => add({ body: AWAY }));
  }, [path, after]);
  return { ...shown, signed_in: signedIn, load_later: () => setAfter(shown.rows.at(-1).seq) };
}
