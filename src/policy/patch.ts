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
