#!/usr/bin/env node
const args = process.argv.slice(2);

if (args[0] === "hooks" && args[1] === "relay" && !args.includes("--help")) {
  // Codex runs this for every callback, so it does not even load the parser of the other commands.
  await (await import("./hooks-relay.ts")).hooksRelay(args.slice(2));
} else {
  await (await import("./program.ts")).runProgram(args);
}
