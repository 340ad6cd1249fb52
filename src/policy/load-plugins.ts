import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { parse } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { messageOf, SetupError } from "../base/errors.ts";
import type { Plugin } from "./plugin.ts";

export interface LoadedPlugin {
  name: string;
  plugin: Plugin;
}

const callable = z.custom((value) => typeof value === "function", "expected a function");

const pluginSchema = z
  .looseObject({
    name: z.string().min(1).optional(),
    priority: z.number().optional(),
    timeoutMs: z.number().positive().optional(),
    beforeToolCall: callable.optional(),
    afterToolCall: callable.optional(),
    beforeAgentFinalize: callable.optional(),
    assembleContext: callable.optional(),
    tools: z
      .array(
        z.looseObject({
          name: z.string().regex(/^[\w-]{1,64}$/),
          description: z.string(),
          inputSchema: z.looseObject({}).optional(),
          execute: callable,
        }),
      )
      .optional(),
  })
  // A misspelt hook would otherwise be a policy that silently never runs.
  .refine(
    (plugin) =>
      plugin.beforeToolCall ??
      plugin.afterToolCall ??
      plugin.beforeAgentFinalize ??
      plugin.assembleContext ??
      plugin.tools,
    "has none of beforeToolCall, afterToolCall, beforeAgentFinalize, assembleContext and tools",
  );

/** Gives the plugins in the order in which they run. */
export async function loadPlugins(files: string[]): Promise<LoadedPlugin[]> {
  const plugins = await Promise.all(files.map(loadPlugin));
  return plugins.toSorted((a, b) => (b.plugin.priority ?? 0) - (a.plugin.priority ?? 0));
}

async function loadPlugin(file: string): Promise<LoadedPlugin> {
  try {
    // Node keeps a module for ever by its URL, so a changed file needs a new one.
    const digest = createHash("sha256")
      .update(await readFile(file))
      .digest("hex");
    const plugin: Plugin = (await import(`${pathToFileURL(file).href}?${digest}`)).default;
    const [issue] = pluginSchema.safeParse(plugin).error?.issues ?? [];
    if (issue) throw new Error(`${z.core.toDotPath(["default export", ...issue.path])}: ${issue.message}`);
    return { name: plugin.name ?? parse(file).name, plugin };
  } catch (error) {
    throw new SetupError(`Cannot load the plugin ${file}: ${messageOf(error)}`);
  }
}
