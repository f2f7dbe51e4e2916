import type { ErrorCode, Problem } from "./errors.js";
import { json, object, optional, text, uint64 } from "./json.js";
import { type Answer, type Result, reasonOf } from "./transport/result.js";

/** What an attempt that did not succeed means for its call. */
export interface Failure {
  readonly problem: Problem;
  /** It may have taken effect. */
  readonly doubtful: boolean;
  /** Another node, or a later attempt, may serve the call. */
  readonly retriable: boolean;
  /** The address that is said to be the primary's. */
  readonly hint?: string | undefined;
}

export type Verdict<T> = { readonly value: T } | Failure;

const decodeRefusal = json(
  object({
    outcome: text,
    code: text,
    message: optional(text),
    primaryAddress: optional(text),
    nextOffset: optional(uint64),
    firstOffset: optional(uint64),
    position: optional(uint64),
  }),
);

type Refusal = ReturnType<typeof decodeRefusal>;

const KEPT_CODES: readonly ErrorCode[] = [
  "busy",
  "conflict",
  "damaged",
  "full",
  "no_answer",
  "no_partition",
  "no_position",
  "no_record",
  "out_of_range",
  "session_gone",
  "too_large",
  "trimmed",
  "unauthorized",
  "unavailable",
  "wrong_offset",
  "wrong_partition",
  "wrong_position",
];

const CODES = new Map<string, ErrorCode>([
  ...KEPT_CODES.map((code) => [code, code] as const),
  ["bad_request", "invalid"],
  ["forbidden", "unauthorized"],
  ["not_primary", "unavailable"],
  ["too_slow", "unavailable"],
]);

/** Judges an attempt by the table of rule 8 in docs/clients.md. */
export function judge<T>(result: Result, decode: (body: Buffer) => T): Verdict<T> {
  switch (result.kind) {
    case "answer":
      return judgeAnswer(result, decode);
    case "unsent":
      return { problem: { code: "unreachable", message: result.reason }, doubtful: false, retriable: true };
    case "tls":
      return { problem: { code: "tls", message: result.reason }, doubtful: false, retriable: true };
    case "lost":
    case "timeout":
      return {
        problem: { code: "no_answer", message: `no answer came: ${result.reason}` },
        doubtful: true,
        retriable: true,
      };
  }
}

function judgeAnswer<T>({ status, body }: Answer, decode: (body: Buffer) => T): Verdict<T> {
  try {
    return status === 200 ? { value: decode(body) } : judgeRefusal(decodeRefusal(body));
  } catch (error) {
    // Something else has answered, such as a proxy, and its word proves nothing.
    const message = `the answer, with status ${status}, is not barelog's (${reasonOf(error)}); check the address`;
    return {
      problem: { code: "protocol", message },
      doubtful: true,
      retriable: status >= 500 || status === 429,
    };
  }
}

function judgeRefusal(refusal: Refusal): Failure {
  const code = CODES.get(refusal.code) ?? "other";
  const problem = { code, message: refusal.message || refusal.code, fields: fieldsOf(code, refusal) };
  // The outcome of session_gone speaks of earlier attempts. This one stored nothing.
  const doubtful = refusal.outcome !== "not_stored" && code !== "session_gone";
  const retriable = doubtful || code === "unavailable" || code === "busy";
  return { problem, doubtful, retriable, hint: refusal.primaryAddress };
}

function fieldsOf(
  code: ErrorCode,
  { nextOffset, firstOffset, position }: Refusal,
): NonNullable<Problem["fields"]> {
  return {
    ...(nextOffset !== undefined && (code === "damaged" ? { lostUntil: nextOffset } : { nextOffset })),
    ...(firstOffset !== undefined && { firstOffset }),
    ...(position !== undefined && { position }),
  };
}

const SUMMARIES = {
  tls: "TLS failed with every node",
  busy: "the cluster is too busy; try again later",
  unreachable: "no node can be reached; check the roster, and that the nodes run",
  unavailable: "no primary answered in time; check that a quorum of nodes is up",
} as const;

/** Why no node has served a call, from the last problem of each by its address. */
export function summarize(problems: ReadonlyMap<string, Problem>): Problem {
  const codes = [...problems.values()].map(({ code }) => code);
  let code: keyof typeof SUMMARIES = "unavailable";
  if (codes.every((each) => each === "tls")) code = "tls";
  else if (codes.includes("busy")) code = "busy";
  else if (codes.every((each) => each === "tls" || each === "unreachable")) code = "unreachable";
  const reasons = [...problems].map(([address, { message }]) => `[${address}: ${message}]`);
  return { code, message: `${SUMMARIES[code]} ${reasons.join(" ")}` };
}
