// Reads the file in which Codex keeps a thread: JSON Lines, numbered, and only ever appended to. Codex resumes from a
// file that is short or has holes, and says nothing.
import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { crc32 } from "node:zlib";
import { decodeUtf8 } from "../base/utf8.ts";
import type { FileMark } from "../model/thread.ts";
import { SIGNED_IN_MEANWHILE } from "./failures.ts";

/** A turn, or a message steered into one, that the file must hold. */
export interface KnownTurn {
  clientId: string;
  /** The last thing that the model said in it, if anything. */
  lastWords?: string;
}

interface Line {
  ordinal?: number;
  type?: string;
  payload?: {
    type?: string;
    role?: string;
    client_id?: string;
    item?: { client_id?: string };
    error?: { message?: string };
  };
}

export const START_OF_FILE: FileMark = { bytes: 0, crc: 0, tailCrc: 0, ordinal: -1 };

// A larger file is compared by its end alone, so that the cost has a bound.
const WHOLE_BYTES = 8 * 2 ** 20;
const TAIL_BYTES = 2 ** 16;
const WORDS_CHARS = 40;
const LINE_FEED = 10;

/** Whether the file still begins as it did when the mark was made. */
export async function matchesMark(path: string, { bytes, crc, tailCrc }: FileMark): Promise<boolean> {
  return bytes <= WHOLE_BYTES
    ? (await crcOf(path, 0, bytes)) === crc
    : (await crcOf(path, bytes - TAIL_BYTES, bytes)) === tailCrc;
}

/** Reads from the mark up to `end`, and gives the new mark. Gives nothing if a line is missing, or part of a turn. */
export async function advanceMark(
  path: string,
  from: FileMark,
  end: number,
  turns: KnownTurn[],
): Promise<FileMark | undefined> {
  const mark = { ...from };
  const missing = new Map(turns.map((turn) => [turn.clientId, turn]));
  let current: KnownTurn | undefined;
  let wordsAnnounced = false;
  for await (const bytes of linesOf(path, from.bytes, end)) {
    mark.bytes += bytes.length;
    mark.crc = crc32(bytes, mark.crc);
    // A crash can leave half a line. If that cost anything, the next line's number shows it.
    const line = parse(await decodeUtf8(bytes));
    if (!line) continue;
    const { ordinal = mark.ordinal + 1, type, payload } = line;
    if (ordinal > mark.ordinal + 1) return undefined;
    mark.ordinal = ordinal;

    const clientId = payload?.item?.client_id ?? payload?.client_id;
    // A steered message is part of the turn whose id begins its own.
    if (clientId?.includes("/")) missing.delete(clientId);
    else if (clientId) [current, wordsAnnounced] = [missing.get(clientId), false];
    if (!current) continue;
    // A turn that a crash cut off has no last line. And Codex announces a message just before it writes it down.
    const hasWords =
      !clientId &&
      bytes.includes(JSON.stringify(current.lastWords?.slice(-WORDS_CHARS).toWellFormed() ?? "").slice(1, -1));
    const isReply = payload?.role === "assistant" || payload?.type?.endsWith("_output");
    const isWritten = type === "response_item" && (hasWords || (wordsAnnounced && isReply));
    if (endsTurn(line) || !current.lastWords || isWritten) missing.delete(current.clientId);
    wordsAnnounced ||= hasWords;
  }
  if (missing.size > 0) return undefined;
  return { ...mark, tailCrc: mark.bytes > WHOLE_BYTES ? await crcOf(path, mark.bytes - TAIL_BYTES, mark.bytes) : 0 };
}

/** After a dropped model call, the turn goes on as a new turn of Codex's. */
function endsTurn({ payload }: Line): boolean {
  if (SIGNED_IN_MEANWHILE.test(payload?.error?.message ?? "")) return false;
  return payload?.type === "task_complete" || payload?.type === "turn_aborted";
}

async function crcOf(path: string, start: number, end: number): Promise<number> {
  return end > start ? crc32(await buffer(createReadStream(path, { start, end: end - 1 }))) : 0;
}

/** Each with its line feed. What follows the last one is left for later. */
async function* linesOf(path: string, start: number, end: number): AsyncGenerator<Buffer> {
  let pieces: Buffer[] = [];
  for await (let chunk of end > start ? createReadStream(path, { start, end: end - 1 }) : []) {
    for (let at = chunk.indexOf(LINE_FEED); at >= 0; at = chunk.indexOf(LINE_FEED)) {
      yield Buffer.concat([...pieces, chunk.subarray(0, at + 1)]);
      [pieces, chunk] = [[], chunk.subarray(at + 1)];
    }
    pieces.push(chunk);
  }
}

function parse(text: string): Line | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
