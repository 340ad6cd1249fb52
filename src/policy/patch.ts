// Codex trims a line before it looks for a header, so an indented one counts too. The pattern starts at the stars so
// that the search skips through a large patch.
const HEADER = /\*\*\* (?:Add File|Update File|Delete File|Move to): ([^\n]*)/g;

/** The paths that an `apply_patch` text adds, changes, deletes or moves to, as the patch writes them. */
export function patchPaths(patch: string): string[] {
  const paths = new Set<string>();
  for (const header of patch.matchAll(HEADER)) {
    const before = patch.slice(patch.lastIndexOf("\n", header.index) + 1, header.index);
    const path = header[1]?.trim();
    if (path && /^[\s\u0085]*$/.test(before)) paths.add(path.replace(/\u0085+$/, ""));
  }
  return [...paths];
}

/** Codex applies a patch that is typed into the shell itself, so it can be of any size. Only its paths matter here. */
export function withoutPatchBody(text: string): string {
  const opening = /^\s*(?:cd [\w./-]+ && )?apply_?patch <<\s*(['"])(\w+)\1\n/.exec(text.slice(0, 1024));
  const end = opening ? `${text}\n`.indexOf(`\n${opening[2]}\n`, opening[0].length - 1) : -1;
  if (!opening || end < 0) return text;
  const headers = patchPaths(text.slice(0, end)).map((path: string): string => `*** Update File: ${path}`);
  return opening[0] + headers.join("\n") + text.slice(end);
}
