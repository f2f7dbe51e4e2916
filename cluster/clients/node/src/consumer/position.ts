import { done, jsonContent, write } from "../call.js";
import type { Deadline } from "../deadline.js";
import { BarelogError, cancelled, hasCode } from "../errors.js";
import { Semaphore } from "../semaphore.js";
import type { Target } from "../target.js";

/** What a consumer with a name knows of its position in the cluster. */
export class StoredPosition {
  readonly #target: Target;
  readonly #name: string;
  /** Two commits at once would each take the other for a second consumer. */
  readonly #turn = new Semaphore(1);
  #confirmed: bigint | undefined;
  /** The positions that it has sent since, and that may be stored. */
  readonly #doubtful = new Set<bigint>();

  constructor(target: Target, name: string, confirmed: bigint | undefined) {
    this.#target = target;
    this.#name = name;
    this.#confirmed = confirmed;
  }

  /** The offsets of its calls must not decrease. */
  async store(offset: bigint, deadline: Deadline): Promise<void> {
    if (!(await this.#turn.acquire(deadline))) {
      if (deadline.signal?.aborted) throw cancelled(deadline.signal);
      throw new BarelogError({
        code: "busy",
        message: "an earlier commit took up the deadline; commit again",
      });
    }
    try {
      while (this.#confirmed !== offset) {
        const confirmed = await this.#advance(offset, deadline);
        this.#confirmed = confirmed;
        for (const sent of this.#doubtful) if (sent <= confirmed) this.#doubtful.delete(sent);
      }
    } finally {
      this.#turn.release();
    }
  }

  /** Returns the position that is stored now, which is this one or one that was in doubt. */
  async #advance(offset: bigint, deadline: Deadline): Promise<bigint> {
    const path = this.#target.positionPath(this.#name, { expected_position: this.#confirmed ?? "none" });
    try {
      // Positions only rise, so the condition refuses a copy that comes late.
      await this.#target.send(
        { ...write("PUT", path, done, jsonContent({ offset })), replay: "guarded" },
        deadline,
      );
      return offset;
    } catch (error) {
      if (error instanceof BarelogError && error.outcome === "unknown") this.#doubtful.add(offset);
      const found = hasCode(error, "wrong_position") ? error.position : undefined;
      if (found !== undefined && this.#doubtful.has(found)) return found;
      throw error;
    }
  }
}
