import { defineConfig } from "vite";

export default defineConfig({
  // Relative, so that the page works under a reverse proxy's sub-path.
  base: "./",
  // The content security policy allows no data: URL.
  build: { outDir: "../dist/dashboard", emptyOutDir: true, assetsInlineLimit: 0, modulePreload: false },
});
