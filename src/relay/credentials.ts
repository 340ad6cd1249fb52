import { createHash, createHmac, timingSafeEqual } from "node:crypto";

/** The same for every turn of a session, because a loaded thread keeps the config that it was given first. */
export function relayIdFor(agent: string, session: string): string {
  return createHash("sha256")
    .update(JSON.stringify([agent, session]))
    .digest("hex")
    .slice(0, 32);
}

/** Good for that relay alone, for as long as the gateway's process lives. */
export function credentialFor(secret: string, relayId: string): string {
  return createHmac("sha256", secret).update(relayId).digest("hex");
}

export function isCredentialFor(secret: string, relayId: string, authorization = ""): boolean {
  const expected = Buffer.from(`Bearer ${credentialFor(secret, relayId)}`);
  const given = Buffer.from(authorization);
  return given.length === expected.length && timingSafeEqual(given, expected);
}
