import { SetupError } from "../../base/errors.ts";

/** Names the database for a message, with no password. Refuses a URL in which a password would pass for a host or a name. */
export function describeDatabase(url: string): string {
  // A URL for a Unix socket may have a user and no host, which only PostgreSQL's parsers accept.
  const parsed = URL.parse(url.replace("@/", "@localhost/"));
  if (!parsed || `${parsed.pathname}${parsed.search}${parsed.hash}`.includes("@")) {
    throw new SetupError(
      "`database` is not a valid URL. Percent-encode any of @ / ? # in the password, or give it in PGPASSWORD.",
    );
  }
  return `${parsed.host}${parsed.pathname}`;
}
