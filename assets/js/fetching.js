// Reading from the API what is too large, or wanted too soon, to pass through Reflex's state.
import { useEffect, useState } from "react";
import { signInAgain } from "./view.js";

/** Without `allowText` it fails on any other body, such as a proxy's own page. */
export async function getJson(url, options, allowText) {
  const response = await fetch(url, options);
  if (response.status === 401) signInAgain();
  const text = allowText && !response.headers.get("Content-Type")?.includes("json");
  return { ok: response.ok, body: await (text ? response.text() : response.json()) };
}

/** `{value, problem}` for an address, fetched again when `version` changes. A falsy address fetches nothing. */
export function useFetched(url, version) {
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    if (!url) return;
    const leaving = new AbortController();
    getJson(url, { signal: leaving.signal }, true)
      .catch(() => ({ body: {} }))
      .then(({ ok, body }) => (ok ? { value: body } : { problem: body.detail ?? "The server cannot be reached." }))
      .then((fetched) => leaving.signal.aborted || setAnswer({ url, ...fetched }));
    return () => leaving.abort();
  }, [url, version]);
  return answer.url === url ? answer : {};
}
