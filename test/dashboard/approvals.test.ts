import Database from "better-sqlite3";
import type { Locator, Page } from "playwright-core";
import { afterEach, describe, expect, onTestFinished, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { say, shell } from "../../src/scripted-model/steps.ts";
import { askUser } from "../policy/asking.ts";
import { Cluster } from "../replicas/cluster.ts";
import { INITDB, PostgresServer } from "../store/postgres-server.ts";
import { eventually } from "../support/gateway.ts";
import { sharedGateway } from "../support/shared.ts";
import { TOKEN } from "../support/site.ts";
import { CHROMIUM, PHONE, panel, setHidden, sharedBrowser, textOf } from "./browser.ts";

const card = (page: Page, text: string) => page.locator(".approvals > li", { hasText: text });
const button = (within: Locator, name: string) => within.getByRole("button", { name, exact: true });

async function middleOf(locator: Locator): Promise<[number, number]> {
  await expect.poll(() => locator.isEnabled()).toBe(true);
  const { x, y, width, height } = await locator.boundingBox();
  return [x + width / 2, y + height / 2];
}

/** The page's answers, as they leave. */
function answersOf(page: Page) {
  const sent: string[] = [];
  page.on("request", (request) => request.method() === "POST" && sent.push(request.url().split("/").at(-1)));
  return sent;
}

describe.skipIf(!CHROMIUM)("approvals in the dashboard", () => {
  const shared = sharedGateway({
    config: {
      agents: { main: { questions: "ask" } },
      policy: { firewall: { rules: [{ id: "ask-touch", action: "ask", command: ["touch"] }] } },
    },
    script: ({ prompt, toolOutputs }) =>
      toolOutputs.length === 0 ? [prompt === "ask" ? askUser() : shell(prompt)] : [say("Done.")],
  });
  const browse = sharedBrowser();
  const signedIn = (route: string, options?) => browse(`${shared.gateway.url}/#${route}?token=${TOKEN}`, options);
  const answer = ({ id }, decision: string) => shared.gateway.post(`/v1/approvals/${id}`, { decision });

  async function hold(name: string, command = `touch ${name}`) {
    const turn = await shared.gateway.submit(name, command);
    return eventually(async () => (await shared.gateway.list(`/v1/approvals?turn=${turn.id}`))[0]);
  }

  afterEach(async () => {
    for (const approval of await shared.gateway.list("/v1/approvals?limit=1000")) await answer(approval, "deny");
  });

  test("a question is answered from its options, and a denial's reason reaches the model", async () => {
    const question = await hold("curious", "ask");
    const page = await signedIn("/", PHONE);
    await card(page, "Which file?").getByRole("radio", { name: "b.txt" }).check();
    await button(card(page, "Which file?"), "Answer").click();
    await textOf(page.getByRole("alert")).toBe("Your “Answer” counted.");
    await shared.gateway.ended({ id: question.turnId });
    expect(shared.site.lastRequest.toolOutputs[0]).toContain("b.txt");

    const call = await hold("reasoned");
    await button(card(page, "reasoned"), "Add a reason").click();
    await card(page, "reasoned").getByLabel("Reason").fill("Not today");
    await button(card(page, "reasoned"), "Deny").click();
    await shared.gateway.ended({ id: call.turnId });
    expect(shared.site.lastRequest.toolOutputs[0]).toContain("Not today");
    expect(await shared.gateway.audit("reasoned")).toMatchObject([{ by: "dashboard" }]);
  });

  test("a turn's page shows who asked, and who steered it", async () => {
    const { gateway } = shared;
    const turn = await gateway.submit("steered", "touch steered", { author: "ann" });
    const approval = await eventually(async () => (await gateway.list(`/v1/approvals?turn=${turn.id}`))[0]);
    await gateway.submit("steered", "echo instead", { author: "bob", ifBusy: "steer" });
    await answer(approval, "deny");
    await gateway.ended(turn);
    const page = await signedIn(`/turns/${turn.id}`);
    await textOf(panel(page, "What happened")).toMatch(/from ann.*touch steered.*from bob.*echo instead/s);
  });

  test("of two admins, each is told whether their answer counted, on a card that stays", async () => {
    const approval = await hold("contested");
    const [winner, loser] = await Promise.all([signedIn("/"), signedIn("/", PHONE)]);
    const won = deferred();
    await loser.route("**/v1/approvals/*", (route) => won.promise.then(() => route.continue()));
    await loser.clock.install();
    await button(card(loser, "contested"), "Deny").click();
    const before = await card(loser, "contested").boundingBox();
    await button(card(winner, "contested"), "Allow once").click();
    await textOf(winner.getByRole("alert")).toBe("Your “Allow once” counted.");
    won.resolve();

    const lost = "Your “Deny” did not count. Someone else allowed this call.";
    await textOf(loser.getByRole("alert")).toBe(lost);
    await shared.gateway.ended({ id: approval.turnId });
    expect(shared.site.has("workspace/contested")).toBe(true);
    await loser.clock.fastForward("10:00");
    await textOf(panel(loser, "Waiting for approval")).toMatch(/0 waiting.*Allowed once/);
    expect(await card(loser, "contested").getByRole("alert").textContent()).toBe(lost);
    // The jump of the clock can make the page take its feed for lost, and show a banner until it is back.
    await expect.poll(() => card(loser, "contested").boundingBox(), { timeout: 30_000 }).toEqual(before);
  });

  test("an answer that gets no reply is not said to have counted", async () => {
    await hold("unheard");
    const page = await signedIn("/");
    await page.route("**/v1/approvals/*", (route) => route.abort(), { times: 1 });
    await button(card(page, "unheard"), "Deny").click();
    await textOf(page.getByRole("alert")).toContain("may not have arrived");
    await button(card(page, "unheard"), "Deny").click();
    await textOf(page.getByRole("alert")).toBe("Your “Deny” counted.");
  });

  test("a tap on a card that was answered elsewhere, or a second tap, reaches no other card", async () => {
    const [first, second, third] = [await hold("tap-1"), await hold("tap-2"), await hold("tap-3")];
    const page = await signedIn("/", PHONE);
    const sent = answersOf(page);
    const spots = [];
    for (const name of ["tap-1", "tap-2", "tap-3"]) spots.push(await middleOf(button(card(page, name), "Allow once")));

    await answer(first, "deny");
    await textOf(card(page, "tap-1")).toContain("Someone else denied this call.");
    await page.touchscreen.tap(...spots[0]);
    await page.touchscreen.tap(...spots[1]);
    await textOf(card(page, "tap-2")).toContain("counted");
    await textOf(panel(page, "Waiting for approval")).toContain("1 waiting");
    await page.touchscreen.tap(...spots[1]);

    expect(await middleOf(button(card(page, "tap-3"), "Allow once"))).toEqual(spots[2]);
    expect(sent).toEqual([second.id]);
    expect(await shared.gateway.list("/v1/approvals")).toMatchObject([{ id: third.id }]);
  });

  test("a card that has just moved takes no press, however long it is held", async () => {
    const [first, second] = [await hold("move-1"), await hold("move-2")];
    const page = await signedIn("/", { viewport: PHONE.viewport });
    const sent = answersOf(page);
    const spot = await middleOf(button(card(page, "move-1"), "Allow once"));
    await answer(first, "deny");
    const clear = page.getByRole("button", { name: "Clear 1 closed" });
    await clear.waitFor();

    await page.clock.install();
    // Less than the minute after which the closed card would go by itself.
    await page.clock.pauseAt(Date.now() + 30_000);
    await clear.click();
    await expect.poll(() => card(page, "move-1").count()).toBe(0);
    await page.mouse.click(...spot);
    await page.mouse.down();
    await page.clock.resume();
    expect(await middleOf(button(card(page, "move-2"), "Allow once"))).toEqual(spot);
    await page.mouse.up();
    await textOf(card(page, "move-2")).toContain("denied in");
    expect(sent).toEqual([]);

    await page.mouse.click(...spot);
    await expect.poll(() => sent).toEqual([second.id]);
  });

  test("signing out signs out every tab, and a link's old token erases no good one", async () => {
    await hold("tabs");
    const { url } = shared.gateway;
    const first = await browse(`${url}/`);
    await first.getByLabel("Token", { exact: true }).fill(TOKEN);
    await first.getByLabel("Stay signed in").check();
    await first.keyboard.press("Enter");
    await card(first, "tabs").waitFor();

    const second = await first.context().newPage();
    for (const link of ["/#token=old", `/#token=${TOKEN}`, "/#/?token=older"]) {
      await second.goto(url + link);
      await expect.poll(() => second.getByRole("alert").count()).toBe(link.includes("old") ? 1 : 0);
      await card(second, "tabs").waitFor();
    }
    await first.reload();
    await first.getByRole("button", { name: "Sign out" }).click();
    await second.getByRole("button", { name: "Sign in" }).waitFor();
    await second.reload();
    await second.getByRole("button", { name: "Sign in" }).waitFor();
  });

  test("on a phone, approvals come first, a long command is folded with a cue, and keys can be read", async () => {
    const key = "agent:main:discord:channel:123456789012345678";
    await hold(key, `touch \u2066long\u2069\u00a0${"\necho filler".repeat(150)}\nrm -r last-line`);
    const page = await signedIn("/", PHONE);
    await textOf(card(page, key)).toContain("touch \\u{2066}long\\u{2069}\\u{a0}\n");
    const { y, height } = await card(page, key).boundingBox();
    expect(y + height).toBeLessThan(600);
    const tabs = page.getByRole("navigation", { name: "Main" });
    expect(await tabs.evaluate((each) => each.scrollWidth - each.clientWidth)).toBe(0);
    await button(card(page, key), "Show all 152 lines").click();
    await expect.poll(async () => (await card(page, key).boundingBox()).height).toBeGreaterThan(152 * 15);

    for (const route of ["/turns", "/sessions", "/events"]) {
      await page.goto(`${shared.gateway.url}/#${route}`);
      const link = page.locator(`.rows.${route.slice(1)} .session`, { hasText: key }).first();
      expect(await link.evaluate((each) => [each.clientWidth > 300, each.scrollWidth - each.clientWidth])).toEqual([
        true,
        0,
      ]);
    }
  });

  test("with 112 waiting, the page and a hidden tab's title have the true number", async () => {
    const page = await signedIn("/");
    await textOf(page.getByRole("status")).toBe("Live");
    await setHidden(page, true);
    const { id } = await hold("many");
    const store = new Database(shared.site.path(".turnkeeper/turnkeeper.db"));
    const columns = store.pragma("table_info(approvals)").flatMap(({ name }) => (/^(id|seq)$/.test(name) ? [] : name));
    const copy = store.prepare(
      `insert into approvals (id, ${columns}) select ?, ${columns} from approvals where id = ?`,
    );
    store.transaction(() => Array.from({ length: 111 }, (_, n) => copy.run(`copy-${n}`, id)))();
    store.close();

    await expect.poll(() => page.title()).toBe("(112) Overview · Turnkeeper");
    await setHidden(page, false);
    await textOf(panel(page, "Waiting for approval").locator(".aside")).toBe("6 of 112");
    await page.getByRole("button", { name: "106 more are waiting" }).click();
    await expect.poll(() => page.locator(".approvals > li").count()).toBe(112);
  });

  test("a denial's steps stand in order, at their real times", async () => {
    const { turnId } = await hold("timed");
    const page = await signedIn(`/turns/${turnId}`);
    // The button is ready a second after it came.
    await button(card(page, "timed"), "Deny").click();
    await textOf(panel(page, "Timeline")).toMatch(/Approval requested.*Approval resolved.*Tool denied/);

    const timeOf = async (name: string) => {
      const text = await page.locator(".timeline > li", { hasText: name }).locator(".figure").textContent();
      return Number.parseFloat(text) * (text.endsWith("ms") ? 1 : 1000);
    };
    expect(await timeOf("Approval resolved")).toBeGreaterThan(await timeOf("Approval requested"));
    expect(await timeOf("Tool denied")).toBeGreaterThanOrEqual(await timeOf("Approval resolved"));
    await textOf(panel(page, "Time")).toContain("Waiting for a person");
  });

  test("after kill -9, a waiting call's denial is in the audit log and in the counts", async () => {
    await hold("killed");
    await shared.gateway.kill();
    shared.gateway = await shared.site.serve();

    const page = await signedIn("/calls");
    await textOf(page.locator(".calls > li", { hasText: "killed" })).toMatch(/Deniedkilled\$ touch killed/);
    await page.goto(`${shared.gateway.url}/#/events?kind=tool.decided:deny&session=killed`);
    await textOf(panel(page, "Events").getByRole("listitem")).toMatch(
      /^[\w\s:]*Tool deniedkilledexec, by the rule ask-touch$/,
    );
    expect(await shared.gateway.metric("turnkeeper_policy_decisions_total", { action: "deny" })).toBeGreaterThan(0);
  });

  test.skipIf(!INITDB)("an approval is answered on another replica, which follows the turn to its end", async () => {
    const server = await PostgresServer.create();
    const cluster = await Cluster.open(await server.createDatabase());
    onTestFinished(() => cluster.close().then(() => server.close()));
    const replicas = await Promise.all([cluster.start("a"), cluster.start("b")]);
    const held = await cluster.hold(replicas[0], "across", shell("mkdir across && echo made it"));
    const other = replicas.find((replica) => replica !== held.owner);
    const page = await browse(`${other.url}/#/turns/${held.id}?token=${TOKEN}`);
    await textOf(page.getByRole("status")).toBe("Live");
    held.release();

    await button(card(page, "mkdir across"), "Allow once").click();
    await textOf(page.getByRole("alert")).toBe("Your “Allow once” counted.");
    await textOf(panel(page, "What happened")).toContain(`answer to ${held.name}`);
    expect(cluster.site.has("workspace/across")).toBe(true);
  });
});
