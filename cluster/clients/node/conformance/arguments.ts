/** One call of the suite. cluster/clients/README.md lists their arguments. */
export interface Arguments {
  id: number;
  op: string;
  call: number;
  roster: string;
  token?: string;
  ca?: string;
  deadline_ms?: number;
  attempt_timeout_ms?: number;
  connect_timeout_ms?: number;
  partition: string;
  partition_id?: string;
  record: string;
  records: unknown[];
  offset: string;
  expected_offset?: string;
  from?: string;
  since?: string;
  end?: boolean;
  count: number;
  size: number;
  max_bytes?: number | string;
  max_age_ms?: string;
  wait_ms?: number;
  compression?: string;
  before: string;
  consumer: string;
  name?: string;
  expected?: string;
  after?: string;
  node: number;
  address: string;
  force?: boolean;
  drains: boolean;
  replicas: number;
  version: number;
  buffer_bytes?: number;
}

export function big(value: string | number | undefined): bigint | undefined {
  return value === undefined ? undefined : BigInt(value);
}

export function bytes(base64: unknown): Buffer {
  return Buffer.from(String(base64), "base64");
}
