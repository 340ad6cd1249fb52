import { defineConfig } from "vitest/config";

export default defineConfig({ test: { include: ["test/replicas/capacity/measure.ts"], testTimeout: 1_800_000 } });
