import {
  type AndOr,
  type Command,
  forEachChild,
  type Pipeline,
  parse,
  type Redirection,
  type SyntaxNode,
  type Word as SyntaxWord,
} from "unbash";
import { patchPaths } from "../patch.ts";
import { Expander } from "./expand.ts";
import { parseArgs } from "./options.ts";
import { moveTo, regrade, Shell } from "./place.ts";
import { type Input, type Script, UnreadableError } from "./script.ts";
import { joinWords, type Piece, programName, splits, unseenWords, type Word, wordOf } from "./word.ts";
import { ITEM, isTransparent, type Launch, unwrap } from "./wrappers.ts";

export const MAX_SCRIPT_CHARS = 256 * 1024;
/** What is read in all, counting text again each time that a wrapper hands it on. */
const MAX_TOTAL_CHARS = 4 * MAX_SCRIPT_CHARS;
const MAX_WRAPPERS = 16;

interface Scope {
  shell: Shell;
  input: Input;
  wrappers: number;
  insideFunction?: string;
}

/** Lists what a Bash script might run. It runs nothing and never throws: what it cannot read, it says. */
export function readScript(text: string): Script {
  const reader = new ScriptReader();
  const shell = new Shell({ moves: [], remote: false });
  try {
    const source = text.length > MAX_SCRIPT_CHARS ? withoutPatchBody(text) : text;
    if (source.length > MAX_SCRIPT_CHARS) throw new UnreadableError(`it is longer than ${MAX_SCRIPT_CHARS} characters`);
    reader.read(source, { shell, input: { kind: "none" }, wrappers: 0 });
    return reader.script;
  } catch (error) {
    // Deep nesting overflows the parser's stack.
    const unreadable = error instanceof UnreadableError ? error.message : `the parser failed (${error})`;
    return { ...reader.script, unreadable, cutShort: true };
  }
}

/** Codex applies a patch that is typed into the shell itself, so it can be of any size. Only its paths matter here. */
function withoutPatchBody(text: string): string {
  const opening = /^\s*(?:cd [\w./-]+ && )?apply_?patch <<\s*(['"])(\w+)\1\n/.exec(text.slice(0, 1024));
  const end = opening ? `${text}\n`.indexOf(`\n${opening[2]}\n`, opening[0].length - 1) : -1;
  if (!opening || end < 0) return text;
  const headers = patchPaths(text.slice(0, end)).map((path: string): string => `*** Update File: ${path}`);
  return opening[0] + headers.join("\n") + text.slice(end);
}

class ScriptReader {
  readonly script: Script = { commands: [], redirects: [], variables: new Map(), cutShort: false };
  readonly #expand = new Expander();
  #chars = 0;

  read(source: string, scope: Scope): void {
    this.#spend(source.length);
    if (source.includes("\0")) this.#cannotRead("it holds a NUL character");
    this.#visit(parse(source), scope);
  }

  #visit(node: SyntaxNode, scope: Scope): void {
    switch (node.type) {
      case "Script":
        if (node.errors?.[0]) this.#cannotRead(`it has a syntax error (${node.errors[0].message})`);
        this.#visitChildren(node, scope);
        break;
      case "Command":
        this.#visitCommand(node, scope);
        break;
      case "Pipeline":
        this.#visitPipeline(node, scope);
        break;
      case "AndOr":
        this.#visitAndOr(node, scope);
        break;
      case "Redirected":
        for (const redirect of node.redirects) this.#visit(redirect, scope);
        this.#visit(node.command, { ...scope, input: this.#redirect(node.redirects, scope) });
        break;
      case "Statement":
        this.#visitChildren(node, node.background ? subshell(scope) : scope);
        break;
      case "Subshell":
      case "CommandExpansion":
      case "Coproc":
        this.#visitChildren(node, subshell(scope));
        break;
      case "ProcessSubstitution":
        this.#visitChildren(node, subshell(scope, node.operator === ">" ? { kind: "pipe" } : scope.input));
        break;
      case "Assignment":
        if (node.value.type === "Word") this.#assign(node.name, [this.#expand.single(node.value)]);
        else this.#assignEach(node.name, node.value.elements);
        this.#visitChildren(node, scope);
        break;
      case "For":
        this.#assignEach(node.name.value, node.wordlist ?? []);
        this.#visitBranches(node, scope);
        break;
      case "If":
      case "Case":
      case "While":
        this.#visitBranches(node, scope);
        break;
      case "Function":
        this.#visitBranches(node, { ...scope, insideFunction: node.name.value });
        break;
      default:
        this.#visitChildren(node, scope);
    }
  }

  #visitChildren(node: SyntaxNode, scope: Scope): void {
    forEachChild(node, (child: SyntaxNode): void => this.#visit(child, scope));
  }

  /** A branch may not run, so a `cd` in it may not hold afterwards. */
  #visitBranches(node: SyntaxNode, scope: Scope): void {
    const start = scope.shell.place;
    forEachChild(node, (child: SyntaxNode): void => {
      if (node.type === "If" && child !== node.then) scope.shell.place = regrade(scope.shell.place, start, "maybe");
      this.#visit(child, scope);
    });
    scope.shell.place = regrade(scope.shell.place, start, "maybe");
  }

  /** In `cd a && b`, `b` runs in `a` or not at all. What follows the list cannot count on that. */
  #visitAndOr({ commands, operators }: AndOr, scope: Scope): void {
    const { shell } = scope;
    const start = shell.place;
    let afterFirst = start;
    for (const [at, command] of commands.entries()) {
      this.#visit(command, scope);
      if (at === 0) afterFirst = shell.place;
      if (operators[at]) shell.place = regrade(shell.place, start, operators[at] === "&&" ? "always" : "if-present");
    }
    const grade = shell.place.moves.length === afterFirst.moves.length ? "if-present" : "maybe";
    shell.place = regrade(shell.place, start, grade);
  }

  #visitPipeline({ commands }: Pipeline, scope: Scope): void {
    let input = scope.input;
    for (const node of commands) {
      const stage = commands.length > 1 ? subshell(scope, input) : scope;
      if (node.type === "Command") {
        input = this.#visitCommand(node, stage);
      } else {
        this.#visit(node, stage);
        input = { kind: "pipe" };
      }
    }
  }

  /** Returns the command's output, as the input of a next stage. */
  #visitCommand(node: Command, scope: Scope): Input {
    this.#visitChildren(node, scope);
    const input = this.#redirect(node.redirects, scope);
    const words = this.#expand.command(node);
    this.#run(words, { ...scope, input });
    const program = words[0]?.text;
    const printed =
      program === "echo" || program === "printf" ? joinWords(parseArgs(words, "").operands.slice(1)) : undefined;
    return { kind: "pipe", outputOf: words, text: program === "cat" ? input.text : printed };
  }

  /** Records the files that the redirections open, and returns the input that they leave. */
  #redirect(redirects: readonly Redirection[], scope: Scope): Input {
    let input = scope.input;
    for (const redirect of redirects) {
      const isStdin =
        !redirect.descriptor || (redirect.descriptor.type === "FileDescriptor" && !redirect.descriptor.value);
      let opened: Input | undefined;
      if (redirect.type === "HereDoc") {
        opened = { kind: "text", text: this.#expand.hereDoc(redirect) };
      } else if (redirect.type === "HereString") {
        opened = { kind: "text", text: redirect.target && this.#expand.single(redirect.target) };
      } else if (redirect.target) {
        const { operator, target } = redirect;
        const isStream = operator === "<&" || /^(<\(|\/dev\/(stdin|fd\/|tcp\/))/.test(target.value);
        if (operator.startsWith("<")) opened = { kind: isStream ? "pipe" : "file" };
        if (operator.endsWith("&") && /^(\d+-?|-)$/.test(target.value)) opened &&= { kind: "pipe" };
        else this.#open(target, operator.includes(">"), scope);
      }
      // A shell can be told to read any descriptor, and the text of the others is not kept.
      if (opened) input = isStdin ? opened : { kind: "pipe" };
    }
    return input;
  }

  #open(file: SyntaxWord, writes: boolean, { shell }: Scope): void {
    for (const target of this.#expand.word(file)) this.script.redirects.push({ target, writes, place: shell.place });
  }

  #run([name, ...args]: readonly Word[], scope: Scope): void {
    if (name === undefined) return;
    const { shell, input, insideFunction } = scope;
    const program = programName(name);
    const launches = program === undefined ? [] : unwrap(program, args, input);
    const readsFile = input.kind === "file" && launches.some((launch: Launch): boolean => "stdin" in launch);
    const transparent = launches.length > 0 && isTransparent(name) && !readsFile;
    this.script.commands.push({ program, args, input, place: shell.place, transparent, insideFunction });

    if (program === undefined) {
      // One quoted word is one program, and its arguments can still be judged. If it is fed text, it may be a shell.
      const mayBeAnything = splits(name) || input.kind === "pipe" || input.kind === "text";
      if (mayBeAnything) this.#cannotRead("the name of a program is computed");
      return;
    }
    shell.run(program, args);
    if (program === "read") for (const { text } of args) this.#assign(text, [unseenWords(input.outputOf)]);
    const staysInShell = program === "eval" || program === "command" || program === "builtin";
    for (const launch of launches) this.#launch(launch, staysInShell ? scope : subshell(scope));
  }

  #launch(launch: Launch, outer: Scope): void {
    if (outer.wrappers >= MAX_WRAPPERS) throw new UnreadableError(`it nests more than ${MAX_WRAPPERS} wrappers`);
    const scope = { ...outer, wrappers: outer.wrappers + 1 };
    const { shell, input } = scope;
    if (launch.chdir) shell.place = moveTo(shell.place, launch.chdir, "always");
    if (launch.remote) shell.place = { moves: [], remote: true };

    if ("command" in launch) {
      this.#spend(launch.command.length);
      this.#run(launch.command, scope);
    } else if ("script" in launch) {
      for (const [at, arg] of (launch.args ?? []).entries()) this.#assign(String(at), [arg]);
      this.#assign("@", launch.args?.slice(1) ?? []);
      this.#readWord(launch.script, scope);
    } else if (input.kind !== "file") {
      if (input.kind === "pipe") this.#cannotRead("it pipes text into a shell");
      if (input.kind === "none") this.#cannotRead("it opens a shell that waits for input");
      if (input.text) this.#readWord(input.text, { ...scope, input: { kind: "file" } });
    }
  }

  /** Reads a word as a script. A computed piece could hold `; anything`, but the rest is still worth reading. */
  #readWord(word: Word, scope: Scope): void {
    for (const piece of word.pieces) {
      if (piece.kind !== "computed") continue;
      if (isFileName(piece)) this.#assign(ITEM, [wordOf([{ ...piece, variable: undefined }])]);
      else this.#cannotRead("it runs a script whose text is computed");
    }
    this.read(word.text, scope);
  }

  #assignEach(name: string, words: readonly SyntaxWord[]): void {
    for (const word of words) this.#assign(name, this.#expand.word(word));
  }

  #assign(name: string, values: readonly Word[]): void {
    const known = this.script.variables.get(name) ?? [];
    for (const value of values) known.push(value);
    this.script.variables.set(name, known);
  }

  #spend(chars: number): void {
    this.#chars += chars;
    if (this.#chars > MAX_TOTAL_CHARS) throw new UnreadableError("it hands too much text from wrapper to wrapper");
  }

  #cannotRead(cause: string): void {
    this.script.unreadable ??= cause;
  }
}

function subshell(scope: Scope, input: Input = scope.input): Scope {
  return { ...scope, shell: new Shell(scope.shell.place), input };
}

/** The `{}` of `find` and `xargs` is taken for one word, as its author means it. */
function isFileName(piece: Piece): boolean {
  return piece.kind === "computed" && piece.variable === ITEM && !piece.splits;
}
