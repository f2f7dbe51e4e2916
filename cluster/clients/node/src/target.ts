import type { Call } from "./call.js";
import type { Deadline } from "./deadline.js";
import { type Query, segment, withQuery } from "./paths.js";
import type { RouteMemory } from "./route.js";
import type { Router } from "./router.js";

/** A partition as the target of calls: its paths, and the route to its primary. */
export class Target {
  readonly router: Router;
  readonly name: string;
  readonly memory: RouteMemory;
  readonly #root: string;
  readonly #id: string | undefined;

  constructor(router: Router, name: string, id?: string, memory: RouteMemory = {}) {
    this.router = router;
    this.name = name;
    this.memory = memory;
    this.#root = `/v1/partitions/${segment("partition", name)}`;
    this.#id = id;
  }

  /** The same partition, for as long as it has this id. */
  withId(id: string): Target {
    return new Target(this.router, this.name, id, this.memory);
  }

  path(rest = "", query?: Query): string {
    return withQuery(this.#root + rest, { ...query, partition_id: this.#id });
  }

  positionPath(consumer: string, query?: Query): string {
    return this.path(`/positions/${segment("consumer", consumer)}`, query);
  }

  send<T>(call: Call<T>, deadline: Deadline, wasDoubtful = false): Promise<T> {
    return this.router.send(call, this.memory, deadline, wasDoubtful);
  }
}
