import type { CallPlace } from "../../model/tool-call.ts";
import { filesOf } from "../paths/files.ts";
import type { PolicySet } from "../policy-set.ts";
import { AFFORDABLE } from "./file-search.ts";
import { protectedPatterns } from "./instruction-files.ts";
import { watchFiles } from "./snapshot.ts";

/** Gives the function that tells which protected files have changed since. */
export async function watchMemory(
  { settings, search }: PolicySet,
  { workspace, sandbox }: CallPlace,
): Promise<() => Promise<string[]>> {
  const files = filesOf(sandbox);
  const patterns = protectedPatterns(settings.memoryGuardian, workspace, files);
  const listings = await Promise.all(
    patterns.map((pattern) => search.find(pattern, workspace, AFFORDABLE.turn, files)),
  );
  return watchFiles(listings, workspace, search, files);
}
