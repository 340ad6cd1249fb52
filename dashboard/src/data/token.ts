// Gateways under different sub-paths of one host share its storage.
const KEY = `turnkeeper.token:${location.pathname}`;

/** Takes `token=…` out of the fragment, and so out of the address bar and of any link copied from it. */
export function takeTokenFromAddress(): string | undefined {
  const [whole, before = "", encoded, after] = /([#?&])token=([^&]*)(&?)/.exec(location.hash) ?? [];
  if (whole === undefined) return undefined;
  history.replaceState(null, "", location.hash.replace(whole, after ? before : "") || "#/");
  // A plus sign in a token is not a space.
  const token = new URLSearchParams(`token=${encoded?.replaceAll("+", "%2B")}`).get("token");
  if (token) keepToken(token, false);
  return token || undefined;
}

export function storedToken(): string | undefined {
  return sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? undefined;
}

export function keepToken(token: string, beyondThisTab: boolean): void {
  (beyondThisTab ? localStorage : sessionStorage).setItem(KEY, token);
}

export function forgetToken(): void {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}
