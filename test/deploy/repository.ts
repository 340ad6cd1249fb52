import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";

export function pathOf(name: string) {
  return fileURLToPath(new URL(`../../${name}`, import.meta.url));
}

export function read(name: string) {
  return readFileSync(pathOf(name), "utf8");
}

export function readYaml(name: string) {
  return parse(read(name), { merge: true });
}

export function alertRules() {
  return readYaml("deploy/prometheus/alerts.yml").groups.flatMap(({ rules }) => rules);
}
