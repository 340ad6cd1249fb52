/** Runs `work` one run at a time. Any number of requests during a run make one more. `work` must not reject. */
export class Coalesced {
  #run: Promise<void> | undefined;
  #again = false;

  constructor(private readonly work: () => Promise<void>) {}

  /** Settles once a run that began after this call has ended. */
  request(): Promise<void> {
    this.#again = true;
    this.#run ??= this.#loop();
    return this.#run;
  }

  async idle(): Promise<void> {
    await this.#run;
  }

  async #loop(): Promise<void> {
    // So that `#run` is set before the work can ask for more.
    await undefined;
    while (this.#again) {
      this.#again = false;
      await this.work();
    }
    this.#run = undefined;
  }
}
