/** Lets tasks sleep until some state has changed. A task looks at that state before it waits. */
export class Wakeup {
  #promise: Promise<void> | undefined;
  #resolve: (() => void) | undefined;

  wait(): Promise<void> {
    this.#promise ??= new Promise((resolve) => {
      this.#resolve = resolve;
    });
    return this.#promise;
  }

  readonly wake = (): void => {
    this.#resolve?.();
    this.#promise = undefined;
    this.#resolve = undefined;
  };
}
