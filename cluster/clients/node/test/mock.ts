import { once } from "node:events";
import { createServer, type ServerHttp2Stream } from "node:http2";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";
import { Client } from "../src/index.js";

/** Gives the answer to a request, as bytes or as JSON. With `undefined` there is none. */
type Script = (request: string, stream: ServerHttp2Stream) => object | undefined;

/** A client of one node, which serves `/health` and sessions itself. Both end with the test. */
export async function mockClient(context: TestContext, script: Script): Promise<Client> {
  const server = createServer().on("stream", (stream, headers) => {
    const request = `${headers[":method"]} ${headers[":path"]}`;
    stream.on("error", () => {}).resume();
    const answer = /\/health|\/sessions/.test(request)
      ? { session: "s", window: 64 }
      : script(request, stream);
    if (!answer) return;
    stream.respond();
    stream.end(Buffer.isBuffer(answer) ? answer : JSON.stringify(answer));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const roster = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const client = new Client(roster, { attemptTimeoutMs: 20_000, connectTimeoutMs: 20_000 });
  context.after(async () => {
    await client.close();
    await once(server.close(), "close");
  });
  return client;
}

/** The body of a range that has so many empty records from offset 0. */
export function range(count: number): Buffer {
  const body = Buffer.alloc(16 + 12 * count);
  body.writeBigUInt64BE(BigInt(count), 0);
  body.writeBigUInt64BE(BigInt(count), 8);
  return body;
}
