// PostgreSQL refuses NUL in text, and SQLite keeps it. So NUL is stored as U+0001 "0", and U+0001 as U+0001 "1".
// This is done on the wire and not by a Kysely plugin, which would be run twice over a subquery.
const ESCAPE = "\u0001";

export function escapeText(text: string): string {
  return text.replaceAll(ESCAPE, `${ESCAPE}1`).replaceAll("\0", `${ESCAPE}0`);
}

export function unescapeText(stored: string): string {
  return stored.replaceAll(`${ESCAPE}0`, "\0").replaceAll(`${ESCAPE}1`, ESCAPE);
}
