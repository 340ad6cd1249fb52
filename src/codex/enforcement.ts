// What must be true of a Codex before it is given a turn.
import { SetupError } from "../base/errors.ts";
import type { AppServer } from "./app-server.ts";

const FIRST_VERSION_SEEN_TO_FAIL_CLOSED = "0.177.3";

export async function checkEnforcement(
  server: AppServer,
  version: string,
  { home, sandbox }: { home: string; sandbox: boolean },
): Promise<void> {
  if (version.localeCompare(FIRST_VERSION_SEEN_TO_FAIL_CLOSED, "en", { numeric: true }) < 0) {
    throw new SetupError(
      `Codex ${version} ignores a hook's onFailure, so a tool would run whenever its hook failed. ` +
        `Use ${FIRST_VERSION_SEEN_TO_FAIL_CLOSED} or newer, such as the bundled one.`,
    );
  }
  if (sandbox) await checkSandbox(server, home);
}

export async function checkSandbox({ rpc }: AppServer, cwd: string): Promise<void> {
  const { exitCode, stderr } = await rpc.request("command/exec", {
    command: ["true"],
    cwd,
    permissionProfile: ":read-only",
  });
  if (exitCode !== 0) {
    throw new SetupError(
      `Codex's sandbox cannot start: ${stderr.trim() || `exit code ${exitCode}`}. ` +
        "On Linux it needs unprivileged user namespaces.",
    );
  }
}
