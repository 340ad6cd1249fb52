import { z } from "zod";
import { globSchema } from "../paths/pattern.ts";

export const memoryGuardianSchema = z.strictObject({
  /** `allow` turns the guardian off. */
  action: z.enum(["deny", "ask", "allow"]).default("deny"),
  /** Files, folders and globs, relative to the agent's workspace. */
  paths: z.array(globSchema).default(["MEMORY.md", "memory/**", "AGENTS.md"]),
});

export type MemoryGuardianConfig = z.output<typeof memoryGuardianSchema>;
