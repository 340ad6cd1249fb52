import { Refusal } from "../base/errors.ts";

export interface Line {
  /** As an editor counts, from 1. */
  number: number;
  /** Left out when the line is longer than the limit. */
  bytes?: Buffer;
}

export interface SizeLimits {
  fileBytes: number;
  lineBytes: number;
}

const LF = 0x0a;

export function refuseOversize(bytes: number, { fileBytes }: SizeLimits): void {
  if (bytes <= fileBytes) return;
  throw new Refusal(
    "too_large",
    `The file is larger than ${fileBytes} bytes (limits.importBytes), so nothing was imported.`,
  );
}

/** Gives the lines that each chunk completes. It never holds more than one line of the allowed length. */
export async function* splitLines(chunks: AsyncIterable<Buffer>, limits: SizeLimits): AsyncGenerator<Line[]> {
  let total = 0;
  let number = 0;
  let parts: Buffer[] = [];
  let length = 0;
  const extend = (part: Buffer): void => {
    length += part.length;
    if (length <= limits.lineBytes) parts.push(part);
  };
  const finish = (): Line => {
    const line = { number: ++number, bytes: length <= limits.lineBytes ? Buffer.concat(parts) : undefined };
    parts = [];
    length = 0;
    return line;
  };

  for await (const chunk of chunks) {
    total += chunk.length;
    refuseOversize(total, limits);
    const lines: Line[] = [];
    let start = 0;
    for (let end = chunk.indexOf(LF); end >= 0; end = chunk.indexOf(LF, start)) {
      extend(chunk.subarray(start, end));
      lines.push(finish());
      start = end + 1;
    }
    extend(chunk.subarray(start));
    yield lines;
  }
  if (length > 0) yield [finish()];
}
