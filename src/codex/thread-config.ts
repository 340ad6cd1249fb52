import { realpathSync } from "node:fs";
import { dirname } from "node:path";
import type { Agent } from "../config/schema.ts";
import { failsClosed, type HookEvent } from "../model/hook.ts";
import { MCP_TOOL, mcpInputTemplate } from "./hook-wire.ts";
import { quoteWords } from "./shell-words.ts";
import type { CodexConfig, Params, Wire } from "./wire.ts";

export interface ToolSpec {
  name: string;
  description: string;
  inputSchema: object;
}

export type HookRoute =
  { transport: "mcp"; url: string; credential: string } | { transport: "command"; argv(event: HookEvent): string[] };

export interface HookSpec {
  route: HookRoute;
  events: HookEvent[];
  timeoutSec: number;
}

/** All that a thread is given. Codex forgets most of it between processes, so every load passes it again. */
export interface ThreadSpec {
  agent: Agent;
  tools: ToolSpec[];
  hooks: HookSpec;
  hiddenPaths: string[];
  readOnlyPaths: string[];
  /** If set, the shell may write to these in place of the whole workspace. */
  writablePaths?: string[];
  /** Further paths. Where two hold a file, the longer one counts. */
  mounts?: { writable: string[]; readOnly: string[] };
  /** Added to the environment of each command. */
  env?: Record<string, string>;
  /** The isolated sandbox in which all of its commands, patches and file reads run. The paths above do not apply. */
  isolation?: Isolation;
}

export interface Isolation {
  id: string;
  /** As the sandbox sees it. */
  cwd: string;
  /** Its limits, for the model. */
  briefing: string;
}

type LoadParams = Params<"thread/start"> & Omit<Params<"thread/resume">, "threadId">;

const NAME = "turnkeeper";

// Codex skips the AGENTS.md of a project that it distrusts. But it settles trust and reads project config only as it
// loads a thread, and reads AGENTS.md wherever the thread works. So a thread is loaded here, and then moved.
const NEUTRAL_FOLDER = "/";

const SETTINGS: CodexConfig = {
  "features.hooks": true,
  "shell_environment_policy.inherit": "core",
  // Text typed into a terminal is not hooked, and neither are the tools that run at the provider.
  "features.unified_exec_tty": false,
  "features.image_generation": false,
  web_search: "disabled",
  // Else the turn after a release is told that the user aborted.
  "agents.interrupt_message": false,
  // Else Codex starts turns by itself.
  "features.goals": false,
  // Else Codex carries text from one thread to others, deleted text included.
  "features.memories": false,
  "features.unbounded_connection_retries": false,
  // Else a full context is emptied, with no summary, while the thread still counts as holding the conversation.
  "features.token_budget": false,
  "features.context_management": false,
};

// Else Codex offers its blocking question only in plan mode.
const QUESTION_SETTINGS: CodexConfig = {
  "features.default_mode_request_user_input": true,
  suppress_unstable_features_warning: true,
};

// Under `never` Codex declines an MCP server's question by itself.
const ONLY_QUESTIONS: Wire.AskForApproval = {
  granular: {
    mcp_elicitations: true,
    sandbox_approval: false,
    rules: false,
    skill_approval: false,
    request_permissions: false,
  },
};

/** The parameters that `thread/start` and `thread/resume` share, but for the hooks' trust. */
export function threadParams(spec: ThreadSpec): LoadParams {
  const { agent, hooks, env = {} } = spec;
  if (agent.sandbox === "isolated") return isolatedParams(spec);
  const sandboxed = agent.sandbox !== "danger-full-access";
  const workspace = workspaceOf(agent);
  const projects = agent.trustWorkspace
    ? projectTrust(workspace, "trusted")
    : { ...projectTrust(workspace, "untrusted"), ...projectTrust(NEUTRAL_FOLDER, "trusted") };
  return {
    cwd: loadFolder(agent),
    runtimeWorkspaceRoots: [workspace],
    model: agent.model,
    approvalPolicy: agent.escalation === "ask" ? "on-request" : agent.questions === "ask" ? ONLY_QUESTIONS : "never",
    approvalsReviewer: "user",
    ...(sandboxed ? { permissions: NAME } : { sandbox: "danger-full-access" }),
    config: {
      ...SETTINGS,
      ...(agent.questions === "ask" && QUESTION_SETTINGS),
      model_reasoning_effort: agent.effort,
      ...Object.fromEntries(
        Object.entries(env).map(([name, value]) => [`shell_environment_policy.set.${name}`, value]),
      ),
      projects,
      ...hookConfig(hooks),
      ...hookServer(hooks.route, hooks.timeoutSec),
      // With a ChatGPT login Codex loads the config again without `permissions`, and fails unless it names a default.
      ...(sandboxed && { default_permissions: NAME }),
      // Codex's own skills lie in its home, so the model would be sent to read files that the sandbox hides.
      ...(sandboxed && { [`permissions.${NAME}`]: permissionProfile(spec), "skills.bundled.enabled": false }),
    },
  };
}

// Given the workspace's host path, Codex would load what the agent has written there, and run git in it.
function isolatedParams({ agent, hooks, isolation }: ThreadSpec): LoadParams {
  if (!isolation || hooks.route.transport !== "mcp") throw new Error("An isolated agent needs its sandbox, and MCP.");
  return {
    cwd: NEUTRAL_FOLDER,
    model: agent.model,
    // Under `never` Codex refuses commands such as `rm -rf`. This way it asks, and is given the policy's decision.
    approvalPolicy: "on-request",
    approvalsReviewer: "user",
    // In force only until the thread is given its sandbox.
    sandbox: "read-only",
    config: {
      ...SETTINGS,
      ...(agent.questions === "ask" && QUESTION_SETTINGS),
      projects: { [isolation.cwd]: { trust_level: "untrusted" }, ...projectTrust(NEUTRAL_FOLDER, "trusted") },
      ...hookConfig(hooks),
      ...hookServer(hooks.route, hooks.timeoutSec),
      // The sandbox has only the variables that it was given.
      "shell_environment_policy.inherit": "all",
      "shell_environment_policy.ignore_default_excludes": true,
      project_root_markers: [],
      allow_login_shell: false,
      "features.shell_snapshot": false,
      "skills.bundled.enabled": false,
      include_permissions_instructions: false,
    },
  };
}

/** What gives a thread its isolated sandbox. */
export function sandboxSettings({
  agent,
  isolation,
}: ThreadSpec): Pick<Params<"turn/start">, "environments" | "sandboxPolicy"> {
  if (!isolation) return {};
  return {
    environments: [{ environmentId: isolation.id, cwd: isolation.cwd }],
    sandboxPolicy: { type: "externalSandbox", networkAccess: agent.network ? "enabled" : "restricted" },
  };
}

/** What `thread/settings/update` must change on a thread that has just been started or resumed, if anything. */
export function settingsAfterLoad(
  spec: ThreadSpec,
  namesHost: boolean,
): Partial<Params<"thread/settings/update">> | undefined {
  const { agent, isolation } = spec;
  if (isolation) return sandboxSettings(spec);
  if (namesHost) return { environments: onHost(agent, workspaceOf(agent)) };
  return agent.trustWorkspace ? undefined : { cwd: workspaceOf(agent) };
}

/** Beside isolated agents Codex has no default environment, so the others have to name the host. */
function onHost(agent: Agent, cwd: string): Wire.TurnEnvironmentParams[] {
  return [{ environmentId: "local", cwd, runtimeWorkspaceRoots: [workspaceOf(agent)] }];
}

/**
 * A value for `projects`, which covers the folders above too, since each can hold a `.codex`. It wins over the
 * operator's config.toml, and Codex writes to that file only about a folder whose trust is not stated.
 */
export function projectTrust(folder: string, level: "trusted" | "untrusted"): Record<string, object> {
  const real = realpathSync(folder);
  const above = dirname(real) === real ? {} : projectTrust(dirname(real), level);
  return { ...above, [real]: { trust_level: level } };
}

function loadFolder(agent: Agent): string {
  return agent.trustWorkspace ? workspaceOf(agent) : NEUTRAL_FOLDER;
}

// Through a link, the profile's read-only paths would not be seen to lie in the workspace, and would be writable.
function workspaceOf(agent: Agent): string {
  return realpathSync(agent.workspace);
}

/** The parameters that only `thread/start` takes. */
export function startParams(spec: ThreadSpec, namesHost: boolean): Params<"thread/start"> {
  const { agent, tools, isolation } = spec;
  const host = namesHost && !isolation ? onHost(agent, loadFolder(agent)) : undefined;
  return {
    developerInstructions: [isolation?.briefing, agent.instructions].filter(Boolean).join("\n\n") || undefined,
    // An isolated thread has no place to work in until it is given its sandbox, which may still be starting.
    environments: isolation ? [] : host,
    dynamicTools: tools.map(({ name, description, inputSchema }) => ({
      type: "function",
      name,
      description,
      inputSchema: inputSchema as Wire.DynamicToolFunctionSpec["inputSchema"],
    })),
    experimentalRawEvents: true,
  };
}

export function hookConfig({ route, events, timeoutSec }: HookSpec): CodexConfig {
  return Object.fromEntries(
    events.map((event) => [`hooks.${event}`, [{ hooks: [hookHandler(route, event, timeoutSec)] }]]),
  );
}

export function hookHandler(route: HookRoute, event: HookEvent, timeoutSec: number): object {
  // A Stop hook that blocks on failure would restart the model for ever.
  return { ...handler(route, event), timeout: timeoutSec, onFailure: failsClosed(event) ? "block" : undefined };
}

/** The PreToolUse hook, followed by a control that differs from it only in having no `onFailure`. */
export function controlHookConfig({ route, timeoutSec }: HookSpec): CodexConfig {
  const control = { ...handler(route, "PreToolUse"), timeout: timeoutSec };
  return { "hooks.PreToolUse": [{ hooks: [{ ...control, onFailure: "block" }, control] }] };
}

function handler(route: HookRoute, event: HookEvent): object {
  if (route.transport === "mcp")
    return { type: "mcp_tool", server: NAME, tool: MCP_TOOL, input: mcpInputTemplate(event) };
  // `exec`, so that no shell is left between Codex and the process that it may have to kill.
  return { type: "command", command: `exec ${quoteWords(route.argv(event))} --shell "$0"` };
}

/** The MCP server that the hooks call, if they call one. */
export function hookServer(route: HookRoute, timeoutSec: number): CodexConfig {
  if (route.transport !== "mcp") return {};
  const http_headers = { Authorization: `Bearer ${route.credential}` };
  return { [`mcp_servers.${NAME}`]: { url: route.url, http_headers, required: true, tool_timeout_sec: timeoutSec } };
}

// The plain sandbox modes let the shell read the whole disk.
export function permissionProfile({
  agent,
  hiddenPaths,
  readOnlyPaths,
  writablePaths,
  mounts,
}: Omit<ThreadSpec, "tools" | "hooks">): object {
  // Codex takes a plain entry for a glob if its path has one of * ? [ ], and takes this form as it is.
  const entries = (paths: string[], access: string): object =>
    Object.fromEntries(paths.map((path) => [path, { ".": access }]));
  return {
    extends: agent.sandbox === "read-only" || writablePaths ? ":read-only" : ":workspace",
    filesystem: {
      ...(writablePaths && { ":tmpdir": "write", ":slash_tmp": "write", ...entries(writablePaths, "write") }),
      ...entries(mounts?.writable ?? [], "write"),
      ...entries([...readOnlyPaths, ...(mounts?.readOnly ?? [])], "read"),
      ...entries(hiddenPaths, "deny"),
    },
    network: { enabled: agent.network === true },
  };
}
