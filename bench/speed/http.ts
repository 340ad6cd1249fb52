import { once } from "node:events";
import { type IncomingMessage, type RequestOptions, request } from "node:http";
import { json } from "node:stream/consumers";

/** Gives the JSON of a 200, and throws on any other status. */
export async function requestJson<T>(url: string, options: RequestOptions, body?: string): Promise<T> {
  const [response] = (await once(request(url, options).end(body), "response")) as [IncomingMessage];
  const answer = await json(response);
  if (response.statusCode !== 200) throw new Error(`${options.method} ${url}: ${JSON.stringify(answer)}`);
  return answer as T;
}
