import type { Node } from "./transport/node.js";

/** How long a node forwards for us before we look for the primary again. */
const FORWARDING_MS = 10_000;

/** A way to a primary: the node itself, or a node that forwards to a primary outside the roster. */
export class Route {
  readonly node: Node;
  readonly forwards: boolean;
  readonly #expiry: number;

  constructor(node: Node, forwards = false) {
    this.node = node;
    this.forwards = forwards;
    this.#expiry = forwards ? performance.now() + FORWARDING_MS : Number.POSITIVE_INFINITY;
  }

  get isCurrent(): boolean {
    return performance.now() < this.#expiry;
  }
}

/** The route that last served a partition, or the cluster's own calls. */
export interface RouteMemory {
  route?: Route;
}

/** Every node once: `first`, then the roster's order, and last of all those that have gone silent. */
export function planPass(nodes: readonly Node[], first: Route | undefined): Route[] {
  const pass = nodes.filter((node) => node !== first?.node).map((node) => new Route(node));
  if (first) pass.unshift(first);
  return pass.sort((a, b) => Number(a.node.isSilent) - Number(b.node.isSilent));
}
