export const ROLES = ["user", "assistant", "tool", "system"] as const;
export type Role = (typeof ROLES)[number];

export interface NewEntry {
  role: Role;
  text: string;
  author?: string | null;
  /** Epoch milliseconds. It is shown, and decides nothing. */
  timestamp?: number;
  turnId?: string | null;
}

export interface Entry {
  seq: number;
  role: Role;
  text: string;
  author: string | null;
  timestamp: string;
  turnId: string | null;
}

/** Only what people and assistants said can make a thread stale. */
export function isConversation(role: Role): boolean {
  return role === "user" || role === "assistant";
}
