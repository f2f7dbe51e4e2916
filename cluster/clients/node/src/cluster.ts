import { type Call, done, jsonContent, read, write } from "./call.js";
import type { CallOptions } from "./options.js";
import { withQuery } from "./paths.js";
import {
  decodeListing,
  decodeMembers,
  decodeOverview,
  decodeStatus,
  type Members,
  type Overview,
  type PartitionEntry,
  type Status,
} from "./reports.js";
import type { RouteMemory } from "./route.js";
import type { Router } from "./router.js";
import { checkCount, checkUint64 } from "./validate.js";

/** The options of listing partitions. The deadline holds for each page of 1,000. */
export interface ListOptions extends CallOptions {
  /** List only the names that come after this one. */
  after?: string | undefined;
}

/** The options of removing a member. */
export interface RemoveMemberOptions extends CallOptions {
  /** Remove a node that is down at once, although partitions may then never have a quorum again. */
  force?: boolean | undefined;
}

/** Reports on the cluster, and changes it. A change of members or of replicas needs the peers' token. */
export class Cluster {
  readonly #router: Router;
  readonly #memory: RouteMemory = {};

  /** @internal */
  constructor(router: Router) {
    this.#router = router;
  }

  /** Waits until a node is ready. It does not check the token. */
  async ping(options?: CallOptions): Promise<void> {
    return this.#send(read("/health", done), options);
  }

  /** The primaries and offsets, as the first node that answers knows them. */
  async status(options?: CallOptions): Promise<Status> {
    return this.#send(read("/v1/status", decodeStatus), options);
  }

  /** The nodes, what is under-replicated or moving, and which nodes may be stopped. */
  async overview(options?: CallOptions): Promise<Overview> {
    return this.#send(read("/v1/cluster", decodeOverview), options);
  }

  /** Lists the partitions in the order of their names' bytes. */
  async *partitions(options: ListOptions = {}): AsyncGenerator<PartitionEntry, void, undefined> {
    let { after } = options;
    do {
      const page = await this.#send(read(withQuery("/v1/partitions", { after }), decodeListing), options);
      yield* page.partitions;
      after = page.next;
    } while (after !== undefined);
  }

  /** The nodes of the cluster. */
  async members(options?: CallOptions): Promise<Members> {
    return this.#send(read("/v1/members", decodeMembers), options);
  }

  /** Adds the node that runs at `address`, which is `HOST:PORT`. This client's roster stays as it is. */
  async addMember(node: bigint, address: string, options?: CallOptions): Promise<Members> {
    return this.#send(write("PUT", memberPath(node), decodeMembers, jsonContent({ address })), options);
  }

  /** Removes a node. Where partitions are placed, it stays listed until its replicas have moved. */
  async removeMember(node: bigint, options?: RemoveMemberOptions): Promise<Members> {
    const path = withQuery(memberPath(node), { force: options?.force === true || undefined });
    return this.#send(write("DELETE", path, decodeMembers), options);
  }

  /** Has a node begin to give up all its replicas, or with `false`, get its share again. */
  async setDraining(node: bigint, drains: boolean, options?: CallOptions): Promise<void> {
    return this.#send(write(drains ? "PUT" : "DELETE", `${memberPath(node)}/drain`, done), options);
  }

  /** Has every partition begin to move to this number of replicas, from 1 to 9. */
  async setReplicas(replicas: number, options?: CallOptions): Promise<void> {
    const content = jsonContent({ replicas: checkCount("replicas", replicas) });
    return this.#send(write("PUT", "/v1/cluster/replicas", done, content), options);
  }

  /** Has the cluster adopt a version of the protocol, after which no node can go back to an earlier release. */
  async adoptVersion(version: number, options?: CallOptions): Promise<void> {
    const content = jsonContent({ version: checkCount("version", version) });
    return this.#send(write("PUT", "/v1/version", done, content), options);
  }

  #send<T>(call: Call<T>, options: CallOptions | undefined): Promise<T> {
    return this.#router.send(call, this.#memory, this.#router.deadline(options));
  }
}

function memberPath(node: bigint): string {
  return `/v1/members/${checkUint64("node", node)}`;
}
