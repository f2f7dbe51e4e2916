import type { OutgoingHttpHeaders } from "node:http2";
import { json, object, stringify } from "./json.js";

/** What it may do to send a request again, when nobody knows what became of it. */
export type Replay =
  /** No harm, and the caller need not learn of it: a read, or the opening or ending of a session. */
  | "harmless"
  /** It takes effect at most once, because of its session or its condition. */
  | "guarded"
  /** It might undo a later write. */
  | "never";

export interface Content {
  readonly type: string;
  readonly bytes: Buffer;
}

/** A request, before it is known which node gets it. */
export interface Call<T> {
  readonly method: "GET" | "PUT" | "POST" | "DELETE";
  readonly path: string;
  readonly replay: Replay;
  /** Reads the body of a success, and throws if it cannot. */
  readonly decode: (body: Buffer) => T;
  readonly content?: Content | undefined;
  readonly headers?: OutgoingHttpHeaders;
  /** When a long poll is over, by `performance.now()`. A retry waits only for what is left. */
  readonly pollUntil?: number | undefined;
  /** The call fails after one pass that met `busy`, since its caller has another remedy than waiting. */
  readonly yieldsToBusy?: boolean;
}

export function read<T>(path: string, decode: Call<T>["decode"]): Call<T> {
  return { method: "GET", path, replay: "harmless", decode };
}

/** A write that is not sent again once it is in doubt. */
export function write<T>(
  method: Call<T>["method"],
  path: string,
  decode: Call<T>["decode"],
  content?: Content,
): Call<T> {
  return { method, path, replay: "never", decode, content };
}

export function jsonContent(fields: Parameters<typeof stringify>[0]): Content {
  return { type: "application/json", bytes: Buffer.from(stringify(fields)) };
}

/** Reads an answer that says nothing but that it is barelog's. */
export const done: (body: Buffer) => void = json((value) => void object({})(value));
