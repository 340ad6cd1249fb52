import { execFileSync, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { board } from "../../deploy/grafana/board.ts";
import { loadConfig } from "../../src/config/load.ts";
import { kindsNamed } from "../../src/store/feed-kinds.ts";
import { systemProgram } from "../support/programs.ts";
import { serveSite } from "../support/site.ts";
import { alertRules, pathOf, read, readYaml } from "./repository.ts";

const promtool = systemProgram("promtool", "Debian's prometheus");
const amtool = systemProgram("amtool", "Debian's prometheus-alertmanager");
const dockerCompose = systemProgram("docker-compose", "conda-forge's docker-compose");

function run(program: string, args: string[], input = "") {
  return execFileSync(program, args, { cwd: pathOf(""), encoding: "utf8", input, env: { PATH: process.env.PATH } });
}

describe("alerts", () => {
  test.skipIf(!promtool)("pass promtool's check and their unit tests", () => {
    expect(run(promtool, ["check", "config", "deploy/prometheus/prometheus.yml"])).toContain("SUCCESS");
    expect(run(promtool, ["test", "rules", "deploy/prometheus/alerts.test.yml"])).toContain("SUCCESS");
  });

  test.skipIf(!amtool)("are routed by a valid Alertmanager configuration", () => {
    expect(run(amtool, ["check-config", "deploy/alertmanager/alertmanager.yml"])).toContain("SUCCESS");
  });

  test("each have a test that fires, one that stays quiet, and a runbook entry", () => {
    const cases = readYaml("deploy/prometheus/alerts.test.yml").tests.flatMap((group) => group.alert_rule_test);
    for (const { alert, annotations } of alertRules()) {
      const fired = cases.filter(({ alertname }) => alertname === alert).map(({ exp_alerts }) => exp_alerts.length > 0);
      expect(new Set(fired), alert).toEqual(new Set([true, false]));
      expect(annotations.runbook).toBe(`docs/runbook.md#${alert.toLowerCase()}`);
    }
    expect(read("docs/runbook.md").match(/(?<=^### ).*/gm)).toEqual(alertRules().map(({ alert }) => alert));
  });
});

test("alerts and the board link only to kinds of event that exist", () => {
  const links = read("deploy/prometheus/alerts.yml") + read("deploy/grafana/boards/turnkeeper.json");
  for (const kind of links.match(/(?<=kind=)[^&]+/g).flatMap((list) => list.split(","))) {
    expect(kindsNamed(kind), kind).not.toEqual([]);
  }
});

test("the Grafana board is what its source builds", async () => {
  const file = "deploy/grafana/boards/turnkeeper.json";
  const biome = pathOf("node_modules/.bin/biome");
  const built = run(biome, ["format", `--stdin-file-path=${file}`], JSON.stringify(board(), null, 2));
  await expect(built).toMatchFileSnapshot(pathOf(file));
});

describe("the compose file", () => {
  test.skipIf(!dockerCompose)("is valid, pins its images, publishes on loopback and mounts files that exist", () => {
    const args = ["--env-file", "/dev/null", "--profile", "*", "config", "--format", "json"];
    const { services } = JSON.parse(run(dockerCompose, args));

    expect(Object.keys(services)).toEqual(expect.arrayContaining(["gateway", "collector", "jaeger", "grafana"]));
    for (const { image, build, ports = [], volumes = [] } of Object.values(services)) {
      if (!build) expect(image).toMatch(/:v?\d+\.\d+/);
      for (const { host_ip } of ports) expect(host_ip).toBe("127.0.0.1");
      for (const { type, source } of volumes) if (type === "bind") expect(existsSync(source), source).toBe(true);
    }
  });

  test("has a service for every address in the files that it mounts", () => {
    const { services } = readYaml("docker-compose.yml");
    const prometheus = readYaml("deploy/prometheus/prometheus.yml");
    const targets = [...prometheus.scrape_configs, ...prometheus.alerting.alertmanagers].flatMap(
      ({ static_configs = [] }) => static_configs.flatMap((group) => group.targets),
    );
    const { datasources } = readYaml("deploy/grafana/provisioning/datasources/prometheus.yml");
    for (const address of [...targets, new URL(datasources[0].url).host]) {
      const [name, port] = address.split(":");
      expect(services[name].ports, address).toContainEqual(expect.stringMatching(`:${port}$`));
    }

    const { receivers, exporters, service, processors } = readYaml("otel-collector.yaml");
    const otlp = new URL(services.gateway.environment.OTEL_EXPORTER_OTLP_ENDPOINT);
    expect(receivers.otlp.protocols.http.endpoint).toBe(`0.0.0.0:${otlp.port}`);
    expect(services).toHaveProperty([otlp.hostname]);
    expect(services).toHaveProperty([exporters["otlp/jaeger"].endpoint.split(":")[0]]);
    for (const [kind, defined] of Object.entries({ receivers, processors, exporters })) {
      expect(service.pipelines.traces[kind]).toEqual(Object.keys(defined));
    }
  });

  test("gives the gateway a valid configuration, and time to drain", () => {
    const { gateway } = readYaml("docker-compose.yml").services;
    const { listen, shutdown } = loadConfig(pathOf("deploy/compose/turnkeeper.yaml"));

    expect(gateway.ports).toEqual([`127.0.0.1:8787:${listen.port}`]);
    expect(Number.parseInt(gateway.stop_grace_period, 10) * 1000).toBeGreaterThan(shutdown.drainMs);
  });
});

describe("the Dockerfile", () => {
  test("copies only files that exist and that .dockerignore lets through", () => {
    const sources = read("Dockerfile")
      .match(/(?<=^COPY )(?!--from).*(?= )/gm)
      .flatMap((line) => line.split(" "));

    expect(sources.filter((source) => !existsSync(pathOf(source)))).toEqual([]);
    expect(read(".dockerignore").match(/(?<=^!).*/gm)).toEqual(sources);
  });

  test("has a health check that passes only while the gateway is ready", async () => {
    const { gateway } = await serveSite();
    const [, ...args] = JSON.parse(/^ +CMD (.*)/m.exec(read("Dockerfile"))[1]);
    const local = args.map((arg) => arg.replace("http://127.0.0.1:8787", gateway.url));

    expect(spawnSync(process.execPath, local).status).toBe(0);
    await gateway.stop();
    expect(spawnSync(process.execPath, local).status).toBe(1);
  });
});
