import { Cluster } from "./cluster.js";
import type { ClientOptions } from "./options.js";
import { Partition } from "./partition.js";
import { SessionPool } from "./pool.js";
import { Router } from "./router.js";
import { Target } from "./target.js";

/** A handle on a partition that was forgotten still works, and the server displaces its sessions. */
const REMEMBERED_PARTITIONS = 16_384;

/** The options of a handle on a partition. */
export interface PartitionOptions {
  /** The id that the partition must have. Once that one is deleted, calls fail with `wrong_partition`. */
  id?: string | undefined;
}

/** A client of one cluster. Make one and share it. While it is idle, it does not keep the process alive. */
export class Client implements AsyncDisposable {
  /** Reports on the cluster, and changes it. */
  readonly cluster: Cluster;
  readonly #router: Router;
  /** By the partition's path, which has its name and id. The one that was asked for longest ago comes first. */
  readonly #pools = new Map<string, SessionPool>();
  #closed: Promise<void> | undefined;

  /**
   * Takes a roster such as `http://10.0.0.1:7401,10.0.0.2:7401`, or the same with `https://`.
   * It connects when a call needs it, and only ever to these nodes.
   */
  constructor(roster: string, options: ClientOptions = {}) {
    this.#router = new Router(roster, options);
    this.cluster = new Cluster(this.#router);
  }

  /** A handle on the partition of this name, which is 1 to 255 bytes. Nothing is sent. */
  partition(name: string, { id }: PartitionOptions = {}): Partition {
    const target = new Target(this.#router, name, id);
    const key = target.path();
    const pool = this.#pools.get(key) ?? new SessionPool(target);
    this.#pools.delete(key);
    this.#pools.set(key, pool);
    for (const oldest of this.#pools.keys()) {
      if (this.#pools.size <= REMEMBERED_PARTITIONS) break;
      this.#pools.delete(oldest);
    }
    return new Partition(pool);
  }

  /**
   * Ends the idle sessions, for at most 2 s, and drops the connections. Calls that are still under way, and
   * all later ones, fail with `closed`, so close the producers first.
   */
  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  /** The same as `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    await Promise.all([...this.#pools.values()].map((pool) => pool.endIdleSessions()));
    this.#router.close();
  }
}
