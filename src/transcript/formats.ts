// What one line of a file says. A line with a `role` is a plain message; one with only a `type` is OpenClaw's.
import { isUtf8 } from "node:buffer";
import { z } from "zod";
import { MAX_AUTHOR_CHARS, MAX_EPOCH_MS, MAX_TURN_ID_CHARS, type PortableEntry, type Role } from "./entry.ts";

export interface Message extends PortableEntry {
  /** The file's own name for it. */
  id?: string;
}

/** A line's place in OpenClaw's tree. */
export interface TreeNode {
  type: string;
  id?: string;
  /** Null for a root. Without one, the node follows the one before it. */
  parentId?: string | null;
}

export type Content = { message: Message } | { reason: string };

export type ParsedLine = Content & { node?: TreeNode; unreadable?: true };

const ROLE_NAMES = new Map<string, Role>([
  ["user", "user"],
  ["assistant", "assistant"],
  ["system", "system"],
  ["developer", "system"],
  ["tool", "tool"],
  ["toolresult", "tool"],
]);

const TEXT_PARTS = ["text", "input_text", "output_text"];
const TIME_HINT = "expected ISO 8601 with an offset, or an epoch time";
// As milliseconds this is 1973, and as seconds the year 5138.
const LEAST_EPOCH_MS = 1e11;

const string = z.string("expected text").overwrite((text) => text.toWellFormed());
const name = string.max(MAX_AUTHOR_CHARS, `longer than ${MAX_AUTHOR_CHARS} characters`).nullish();
const part = z.object({ type: z.string().default("text"), text: string.optional() });

// SQL and Python put a space before the time, and strftime leaves the colon out of the offset.
const writtenTime = z
  .string()
  .overwrite((time) => time.replace(" ", "T").replace(/([+-]\d\d)(\d\d)$/, "$1:$2"))
  .pipe(z.iso.datetime({ offset: true, error: TIME_HINT }))
  .transform(Date.parse);
const epochTime = z
  .number()
  .min(0, TIME_HINT)
  .max(MAX_EPOCH_MS, TIME_HINT)
  .transform((time) => Math.round(time < LEAST_EPOCH_MS ? time * 1000 : time));

const messageSchema = z.object({
  role: z
    .unknown()
    .transform((role) => (typeof role === "string" ? ROLE_NAMES.get(role.toLowerCase()) : undefined))
    .pipe(z.custom<Role>(Boolean, "expected user, assistant, tool or system")),
  text: string.nullish(),
  content: z.union([string, z.array(part)], "expected text, or a list of parts").nullish(),
  author: name,
  senderName: name,
  name,
  timestamp: z.union([writtenTime, epochTime], TIME_HINT).nullish(),
  turnId: string.max(MAX_TURN_ID_CHARS).nullish(),
  beforeReset: z.boolean().optional(),
});

/** Gives nothing for a blank line. */
export function parseLine(bytes: Buffer): ParsedLine | undefined {
  if (!isUtf8(bytes)) return unreadable("not UTF-8 text");
  // This also drops a CR and a byte order mark.
  const json = bytes.toString().trim();
  if (json === "") return undefined;
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch {
    return unreadable("not valid JSON");
  }
  if (!isObject(value)) return unreadable("not a JSON object");
  if ("role" in value) return readMessage(value, idOf(value.id));
  return typeof value.type === "string" ? readOpenClaw(value.type, value) : unreadable("has neither a role nor a type");
}

function readOpenClaw(type: string, line: Record<string, unknown>): ParsedLine {
  // A leaf moves the conversation's end to its target, just as a child of that target would.
  const parent = type === "leaf" ? line.targetId : line.parentId;
  const node = { type, id: idOf(line.id), parentId: parent === null ? null : idOf(parent) };
  if (type !== "message") return { node, reason: `not a message (${type.slice(0, 40).toWellFormed()})` };
  if (!isObject(line.message)) return { node, reason: "message: expected an object" };
  return { node, ...readMessage({ ...line.message, timestamp: line.message.timestamp ?? line.timestamp }, node.id) };
}

function readMessage(value: object, id: string | undefined): Content {
  const { data, error } = messageSchema.safeParse(value);
  if (!data) return { reason: error.issues.map(({ path, message }) => `${String(path[0])}: ${message}`).join("; ") };
  const { role, turnId, beforeReset } = data;
  const text = data.text || textOf(data.content ?? "");
  if (text === "") return { reason: "has no text" };
  const author = data.author ?? data.senderName ?? data.name;
  return { message: { id, role, text, author, timestamp: data.timestamp ?? undefined, turnId, beforeReset } };
}

function textOf(content: string | z.output<typeof part>[]): string {
  if (typeof content === "string") return content;
  return content.flatMap(({ type, text }) => (text && TEXT_PARTS.includes(type) ? [text] : [])).join("\n");
}

function idOf(value: unknown): string | undefined {
  return typeof value === "string" || typeof value === "number" ? String(value) : undefined;
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function unreadable(reason: string): ParsedLine {
  return { reason, unreadable: true };
}
