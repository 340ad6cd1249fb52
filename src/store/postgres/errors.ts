import pg from "pg";
import { codeOf, messageOf } from "../../base/errors.ts";

/** PostgreSQL cannot serve now. After a write, it is unknown whether that was committed. */
export class OutageError extends Error {}

// SQLSTATEs: the connection (08), a read-only standby (25006), an idle transaction ended (25P03), a deadlock (40),
// no disk, memory or connections (53), a lock not got (55P03), a timeout or a shutdown (57), I/O (58).
const OUTAGE = /^(08|25006|25P03|40|53|55P03|57|58)/;

/** Keeps only the message: the driver's errors can hold a client with its password, or a row with a user's text. */
export function toStoreError(error: unknown): Error {
  // A name with several addresses fails with a code and no message.
  const message = messageOf(error) || codeOf(error);
  const isRefusal = error instanceof pg.DatabaseError && !OUTAGE.test(error.code ?? "");
  return isRefusal ? new Error(message) : new OutageError(message);
}
