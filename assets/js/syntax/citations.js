// `[1]` and `[1, 2]`, where a number has a source: one that came with the reply, or a line `[1]: https://…` in it.
import { matchAt, take } from "./rules.js";

const NUMBERS = /\[\d{1,6}(?:, ?\d{1,6}){0,20}\](?!\()/y;

function sourceOf(number, { citations, references }) {
  const defined = references?.[number];
  return citations?.find((each) => each.number && each.number === Number(number)) ?? (defined && { url: defined.href, title: defined.title });
}

/** Before links, to which `[1][2]` would be one link that says "1". */
export function citations(md) {
  md.inline.ruler.before("link", "citation", (state, silent) => {
    // The parser looks ahead only to find the end of a link's text, in which brackets must count as brackets.
    const [written] = (!silent && !state.linkLevel && matchAt(state, NUMBERS)) || [];
    if (!written) return false;
    const texts = written.includes(",") ? written.split(/(\d+)/) : [written];
    const parts = texts.map((text) => ({ text, source: sourceOf(/\d+/.exec(text)?.[0], state.env) }));
    return parts.some((part) => part.source) && take(state, silent, written.length, "citation", { meta: { parts } });
  });
}
