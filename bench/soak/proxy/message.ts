/** As much of Codex's JSON-RPC as the proxy reads. */
export interface Message {
  id?: number | string;
  method?: string;
  params?: {
    threadId?: string;
    input?: { text: string }[];
    config?: Record<string, unknown>;
    item?: { type: string };
  };
}
