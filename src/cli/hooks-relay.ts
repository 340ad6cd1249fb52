import { relayCommand } from "../relay/command.ts";

export async function hooksRelay(args: string[]): Promise<void> {
  const { stdout, stderr, exitCode } = await relayCommand(args, process.stdin);
  process.stdout.write(stdout);
  process.stderr.write(stderr);
  process.stdin.destroy();
  process.exitCode = exitCode;
}
