// A coding agent's diffs, as its patches and its calls give them.

/** The hunks of one file's patch, without its headings. */
export const hunksOf = (patch) => patch.slice(patch.indexOf("\n@@") + 1 || patch.length).replace(/\n$/, "");

/** An imported row can hold anything. */
export const diffsOf = (values) =>
  [values?.diffs ?? []].flat().filter((each) => [each?.path, each?.diff].every((text) => typeof text === "string"));

export const without = (values, names) =>
  Object.fromEntries(Object.entries(values ?? {}).filter(([name]) => !names.includes(name)));
