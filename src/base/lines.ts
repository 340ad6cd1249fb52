import type { Readable } from "node:stream";

/** Splits on LF alone: `readline` also splits at U+2028, which is legal inside a JSON string. */
export function onLines(stream: Readable, listener: (line: string) => void): void {
  let partial = "";
  stream.setEncoding("utf8");
  stream.on("data", (chunk: string) => {
    const lines = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) listener(line);
  });
  stream.on("end", () => {
    if (partial) listener(partial);
  });
}
