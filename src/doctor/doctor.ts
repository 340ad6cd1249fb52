import type { Config } from "../config/schema.ts";
import { type Check, runCheck } from "./check.ts";
import { checkInstallation } from "./installation.ts";
import { Lab } from "./lab.ts";
import { PROOFS } from "./proofs.ts";
import { examinePulse } from "./pulse.ts";

/** Gives each check as it ends. A caller that stops early leaves no process and no scratch folder behind. */
export async function* examine(config: Config, env: NodeJS.ProcessEnv, interrupt: AbortSignal): AsyncGenerator<Check> {
  yield* checkInstallation(config, env);
  const lab = new Lab(config, env, interrupt);
  try {
    const started = await runCheck("codex", async () => {
      await lab.start();
      return "A gateway in a scratch folder starts this Codex, with the scripted model.";
    });
    yield started;
    if (started.status === "fail") return;
    yield runCheck("codex-pulse", () => examinePulse(lab));
    for (const [name, proof] of Object.entries(PROOFS)) yield runCheck(name, () => proof(lab));
  } finally {
    await lab.close();
  }
}
