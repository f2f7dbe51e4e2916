import { type ClientHttp2Stream, constants } from "node:http2";
import { onAbort } from "../abort.js";
import { after, type Deadline } from "../deadline.js";
import { type Result, reasonOf } from "./result.js";

/** Far above the largest range, and the status of a million partitions. */
const MAX_ANSWER_BYTES = 512 << 20;

/** Waits for the answer on a stream, for as long as it is never silent for `silenceMs`. */
export function receive(
  stream: ClientHttp2Stream,
  silenceMs: number,
  deadline: Deadline,
  heard: () => void,
): Promise<Result> {
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let received = 0;
    let status: number | undefined;
    let declared: string | undefined;
    let reason = "the connection was lost";
    let silentUntil = performance.now() + silenceMs;
    let isSettled = false;

    const settle = (result: Result): void => {
      if (isSettled) return;
      isSettled = true;
      clearTimeout(timer);
      unsubscribe();
      // A refusal may come before the request's body has left.
      if (result.kind !== "answer" || !stream.writableFinished) {
        stream.close(constants.NGHTTP2_CANCEL);
        stream.destroy();
      }
      resolve(result);
    };
    const progress = (): void => {
      silentUntil = performance.now() + silenceMs;
      heard();
    };
    const timeLeft = (): number => Math.min(silentUntil - performance.now(), deadline.remainingMs);
    const checkTime = (): void => {
      const left = timeLeft();
      if (left > 0) timer = after(left, checkTime);
      else settle({ kind: "timeout", reason: "it timed out" });
    };
    const finish = (): void => {
      // Node also ends the body of a stream that was cut off.
      const isWhole =
        declared === undefined ? !stream.rstCode && !stream.destroyed : received === Number(declared);
      if (status !== undefined && isWhole)
        settle({ kind: "answer", status, body: Buffer.concat(chunks, received) });
      else settle({ kind: "lost", reason });
    };

    let timer = after(timeLeft(), checkTime);
    const unsubscribe = onAbort(deadline.signal, () => settle({ kind: "lost", reason: "it was cancelled" }));
    stream.on("response", (headers) => {
      status = headers[":status"];
      declared = headers["content-length"];
      progress();
    });
    stream.on("data", (chunk: Buffer) => {
      chunks.push(chunk);
      received += chunk.length;
      progress();
      if (received > MAX_ANSWER_BYTES) settle({ kind: "lost", reason: "the answer is over 512 MiB" });
    });
    stream.on("error", (error) => {
      reason = reasonOf(error);
    });
    stream.on("end", finish);
    stream.on("close", () => {
      if (!isSettled) finish();
    });
  });
}
