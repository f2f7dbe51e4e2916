/** A node's whole answer. */
export interface Answer {
  readonly kind: "answer";
  readonly status: number;
  readonly body: Buffer;
}

/**
 * Why an attempt got no answer. After `unsent` and `tls` the node will never act on the request.
 * After `lost` and `timeout` it may have.
 */
export interface NoAnswer {
  readonly kind: "unsent" | "tls" | "lost" | "timeout";
  readonly reason: string;
}

export type Result = Answer | NoAnswer;

export function unsent(reason: string): NoAnswer {
  return { kind: "unsent", reason };
}

export function reasonOf(error: unknown): string {
  // A host with several addresses fails with one error for each, and no message of its own.
  if (error instanceof AggregateError) return error.errors.map(reasonOf).join(", ");
  return error instanceof Error ? error.message.trim() : String(error);
}
