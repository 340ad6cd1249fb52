// Standard Webhooks, with symmetric keys: https://www.standardwebhooks.com
import { createHmac } from "node:crypto";
import { SetupError } from "../base/errors.ts";

const MIN_KEY_BYTES = 16;
const SECRET = /^(?:whsec_)?((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)$/;
const HOW_TO = 'Make one with: echo "whsec_$(openssl rand -base64 32)"';

/** The variable holds one secret, or several with spaces between while one replaces another. */
export function readKeys(env: NodeJS.ProcessEnv, name: string): Buffer[] {
  const secrets = env[name]?.trim();
  if (!secrets) throw new SetupError(`delivery.webhook needs a signing secret, and ${name} is not set. ${HOW_TO}`);
  return secrets.split(/\s+/).map((secret) => {
    const key = Buffer.from(SECRET.exec(secret)?.[1] ?? "", "base64");
    if (key.length >= MIN_KEY_BYTES) return key;
    throw new SetupError(`${name} must be whsec_ and then at least ${MIN_KEY_BYTES} bytes in base64. ${HOW_TO}`);
  });
}

/** Each attempt is signed afresh, since receivers refuse an old timestamp. */
export function signedHeaders(keys: Buffer[], id: string, body: string): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const sign = (key: Buffer): string => createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
  return {
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    "webhook-signature": keys.map((key) => `v1,${sign(key)}`).join(" "),
  };
}
