// Runs the shell line in HICODE_LINE under sandbox-runtime. The `srt` program would not do: it cannot leave the network
// open, exits 0 when a command is terminated, and takes its settings from a file, which a command might rewrite.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";

try {
  const { SandboxManager } = await import(process.argv[2]);
  await SandboxManager.initialize(JSON.parse(process.argv[3]));
  // The line stays in its variable, since each of srt's shells would quote it once more.
  const wrapped = await SandboxManager.wrapWithSandbox('bash -c "$HICODE_LINE"');
  const [code, signal] = await once(spawn(wrapped, { shell: true, stdio: "inherit" }), "exit");
  await SandboxManager.reset();
  process.exit(code ?? 128 + constants.signals[signal]);
} catch (error) {
  console.error(`srt: ${error.message}`);
  process.exit(126);
}
