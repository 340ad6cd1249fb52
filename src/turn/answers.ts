/** A turn's final answers, each once: Codex's retries and repeated notifications bring the same one again. */
export class Answers {
  /** The last is the reply. */
  readonly texts: string[] = [];
  #closed = false;

  /** Whether the text is new. One that is said again becomes the last. */
  add(text: string): boolean {
    if (this.#closed) return false;
    const earlier = this.texts.indexOf(text);
    if (earlier >= 0) this.texts.splice(earlier, 1);
    this.texts.push(text);
    return earlier < 0;
  }

  /** Codex has said what the reply is, and no late notification can change that. */
  closeWith(reply: string): void {
    this.add(reply);
    this.#closed = true;
  }
}
