import { invalid } from "./errors.js";

// These check types too, since JavaScript's callers have no compiler.

export function checkUint64(what: string, value: bigint): bigint {
  if (typeof value === "bigint" && BigInt.asUintN(64, value) === value) return value;
  throw invalid(`${what} must be a bigint from 0n to 2n ** 64n - 1n, and is the ${typeof value} ${value}`);
}

export function checkCount(what: string, value: number): number {
  if (Number.isSafeInteger(value) && value > 0) return value;
  throw invalid(`${what} must be a whole number above 0, and is the ${typeof value} ${value}`);
}

export function checkDuration(what: string, value: number): number {
  if (typeof value === "number" && value >= 0) return value;
  throw invalid(`${what} must be 0 or more milliseconds, and is the ${typeof value} ${value}`);
}

/** Gives microseconds since 1970. */
export function checkTime(what: string, value: bigint | Date): bigint {
  if (!(value instanceof Date)) return checkUint64(what, value);
  if (value.getTime() >= 0) return BigInt(value.getTime()) * 1000n;
  throw invalid(`${what} must be a valid date from 1970 on`);
}

export function ifGiven<T, U>(
  check: (what: string, value: T) => U,
  what: string,
  value: T | undefined,
): U | undefined {
  return value === undefined ? undefined : check(what, value);
}
