import { RE2JS } from "re2js";

/** Compiles a shell wildcard that the agent wrote. Matching takes linear time, which picomatch does not promise. */
export function compileWildcard(wildcard: string): (name: string) => boolean {
  const regex = wildcard.replace(/\\.|\*+|\[[!^]?\]?(?:\[:\w+:\]|[^\]]){0,99}\]|./gsu, (token: string): string => {
    if (token.startsWith("*")) return ".*";
    if (token === "?") return ".";
    if (token.startsWith("[") && token.length > 2) return token.replace(/^\[!/, "[^");
    return RE2JS.quote(token.replace(/^\\(?=.)/s, ""));
  });
  try {
    const compiled = RE2JS.compile(regex, RE2JS.DOTALL);
    return (name: string): boolean => compiled.matches(name);
  } catch {
    // A bracket expression that only Bash understands could match anything.
    return (): boolean => true;
  }
}

export function escapeWildcard(text: string): string {
  return text.replace(/[\\*?[]/g, "\\$&");
}
