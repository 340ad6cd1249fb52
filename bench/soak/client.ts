import type { Gateway } from "./gateway.ts";

export interface Call {
  method?: string;
  body?: object;
  headers?: Record<string, string>;
}

/** A caller of the HTTP API. A request may fail only because the soak killed the gateway. */
export class Client {
  constructor(
    private readonly gateway: Gateway,
    private readonly token: string,
  ) {}

  /** Gives nothing if the gateway was killed before it had answered. */
  async attempt<T>(path: string, { method = "GET", body, headers }: Call = {}): Promise<T | undefined> {
    const { url, child } = await this.gateway.life;
    try {
      const response = await fetch(`${url}${path}`, {
        method,
        body: body && JSON.stringify(body),
        // A connection that is kept would count among the gateway's descriptors.
        headers: {
          authorization: `Bearer ${this.token}`,
          "content-type": "application/json",
          connection: "close",
          ...headers,
        },
      });
      if (!response.ok) throw new Error(`HTTP ${response.status}: ${await response.text()}`);
      return (await response.json()) as T;
    } catch (cause) {
      if (child.killed && (await this.gateway.life).child !== child) return undefined;
      throw new Error(`${method} ${path} failed.`, { cause });
    }
  }

  /** For a request that is safe to repeat. */
  async call<T>(path: string, call?: Call): Promise<T> {
    return (await this.attempt<T>(path, call)) ?? this.call(path, call);
  }

  async list<T>(path: string, filter: Record<string, string> = {}): Promise<T[]> {
    const query = new URLSearchParams(filter);
    const { data, next } = await this.call<{ data: T[]; next: string | null }>(`${path}?${query}`);
    return next === null ? data : [...data, ...(await this.list<T>(path, { ...filter, cursor: next }))];
  }
}
