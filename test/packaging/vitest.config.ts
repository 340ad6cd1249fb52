import { defineConfig } from "vitest/config";

// Apart from `npm test`: packing rebuilds dist/, and each install may compile SQLite.
export default defineConfig({
  test: { include: ["test/packaging/*.check.ts"], testTimeout: 1_500_000, hookTimeout: 120_000 },
});
