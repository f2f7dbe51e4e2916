import { invalid } from "./errors.js";

const MAX_NAME_BYTES = 255;

export type Query = Record<string, string | number | bigint | boolean | undefined>;

function percentEncode(text: string): string {
  // UTF-8 would turn it into U+FFFD, and so two names into one.
  if (/\p{Surrogate}/u.test(text)) throw invalid("a name has half of a surrogate pair; use valid Unicode");
  return encodeURIComponent(text).replace(
    /[.!~*'()]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

/** A name as one segment of a path. node:http2 sends paths as they are, so `.` and `..` need no `%FF`. */
export function segment(whose: string, name: string): string {
  const bytes = typeof name === "string" ? Buffer.byteLength(name) : 0;
  if (bytes === 0 || bytes > MAX_NAME_BYTES) {
    throw invalid(
      `a ${whose}'s name must be a string of 1 to ${MAX_NAME_BYTES} bytes, and this has ${bytes}`,
    );
  }
  return percentEncode(name);
}

/** Adds those parameters that have a value. */
export function withQuery(path: string, query: Query): string {
  let result = path;
  for (const [name, value] of Object.entries(query)) {
    if (value === undefined) continue;
    result += `${result.includes("?") ? "&" : "?"}${name}=${percentEncode(String(value))}`;
  }
  return result;
}
