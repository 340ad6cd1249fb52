// Node takes longer to find and load a thousand modules than to run them, so each `bin` is bundled over tsc's output.
import { chmodSync, rmSync } from "node:fs";
import { build } from "rolldown";

const BINS = ["cli/main", "wrap/main"];

rmSync("dist/bundle", { recursive: true, force: true });
await build({
  input: Object.fromEntries(BINS.map((bin) => [bin, `src/${bin}.ts`])),
  platform: "node",
  // Native modules, and the optional ones that pg and ws look for.
  external: ["better-sqlite3", "pg-native", "bufferutil", "utf-8-validate"],
  resolve: { mainFields: ["module", "main"] },
  output: {
    dir: "dist",
    chunkFileNames: "bundle/[name]-[hash].js",
    minify: { compress: false, mangle: false },
    // V8 keeps a script's text, at two bytes a character if any one needs that.
    charset: "ascii",
  },
});
for (const bin of BINS) chmodSync(`dist/${bin}.js`, 0o755);
