import { array, count, type Decoder, flag, json, map, object, optional, text, uint64 } from "./json.js";

/** A partition's primary and offsets. */
export interface PartitionInfo {
  /** Its name. */
  readonly name: string;
  /** The id of its primary, if one is known. */
  readonly primary: bigint | undefined;
  /** The first offset that is kept. */
  readonly firstOffset: bigint;
  /** The offset that the next record gets. */
  readonly nextOffset: bigint;
}

/** A partition's limits and compression. A field that is absent sets no limit, and no compression. */
export interface Policy {
  /** Records that are older are dropped. */
  readonly maxAgeMs?: bigint | undefined;
  /** The oldest records are dropped while the others have this many bytes. */
  readonly maxBytes?: bigint | undefined;
  /** How each node stores new records. A later server may have further ways. */
  readonly compression?: "none" | "lz4" | "zstd" | (string & {}) | undefined;
}

/** All about a partition but its records, as of one moment. */
export interface PartitionDetails extends PartitionInfo {
  /** It differs from that of any other partition that has had the name. */
  readonly id: string;
  /** Its limits and compression. */
  readonly policy: Policy;
  /** Each consumer's position. */
  readonly positions: Map<string, bigint>;
}

/** A partition in the cluster's list. */
export interface PartitionEntry {
  /** Its name. */
  readonly name: string;
  /** Its id. */
  readonly id: string;
}

/** One node's report on the cluster. It may lag behind the latest writes. */
export interface Status {
  /** The id of the node that answered. */
  readonly node: bigint;
  /** The id of the metadata's primary, if one is known. */
  readonly metadataPrimary: bigint | undefined;
  /** How that node reaches its device. */
  readonly backend: string;
  /** The format of its store. */
  readonly formatVersion: number;
  /** Every partition. */
  readonly partitions: PartitionInfo[];
}

/** A node of the cluster. */
export interface Member {
  /** Its id. */
  readonly node: bigint;
  /** `HOST:PORT`, as the other nodes reach it. */
  readonly address: string;
  /** The id of its store, which tells a wiped node from its former self. */
  readonly storeId: string | undefined;
}

/** The nodes of the cluster. */
export interface Members {
  /** Each node. */
  readonly members: Member[];
  /** Whether the last change has been carried out everywhere. */
  readonly settled: boolean;
}

/** A member in an {@link Overview}. */
export interface NodeOverview {
  /** Its id. */
  readonly node: bigint;
  /** `HOST:PORT`, as the other nodes reach it. */
  readonly address: string;
  /** Its `--zone`. */
  readonly zone: string | undefined;
  /** `up`, `down`, or `dead` once its replicas are made again elsewhere. */
  readonly state: string;
  /** `active`, `draining`, `drained` or `leaving`. */
  readonly duty: string;
  /** Whether it is one of the metadata's voters. */
  readonly votesOnMetadata: boolean;
  /** How many partitions it has, is getting, or has yet to give up. */
  readonly replicas: number;
  /** How many it is the primary of. */
  readonly primaries: number;
  /** The bytes of its records, if it has answered. */
  readonly usedBytes: bigint | undefined;
  /** What it can take before its partitions refuse appends, if it has answered. */
  readonly roomBytes: bigint | undefined;
  /** Whether every partition, and the metadata, has a quorum without it. */
  readonly canStop: boolean;
}

/** A partition that lacks a replica, or has one that is down or behind. */
export interface UnderReplicated {
  /** Its name. */
  readonly name: string;
  /** The nodes whose replicas vote, are up and have caught up. */
  readonly inSync: bigint[];
  /** How many there should be. */
  readonly wanted: number;
}

/** A change of a partition's replicas. */
export interface Move {
  /** The partition's name. */
  readonly name: string;
  /** The nodes that give their replicas up. */
  readonly from: bigint[];
  /** The nodes that get one. */
  readonly to: bigint[];
  /** How many of a hundred entries those have. */
  readonly percent: number;
}

/** The state of the cluster at a glance. */
export interface Overview {
  /** How many replicas a partition is to have. If `undefined`, every node has every partition. */
  readonly replicas: number | undefined;
  /** How many partitions there are. */
  readonly partitions: number;
  /** The id of the metadata's primary, if it has one. */
  readonly metadataPrimary: bigint | undefined;
  /** Whether any one more node may be stopped, with every partition keeping its quorum. */
  readonly canStopOne: boolean;
  /** Whether no move is under way or planned, and no node has yet to give up its replicas. */
  readonly settled: boolean;
  /** Each member. */
  readonly nodes: NodeOverview[];
  /** The names of the partitions that have no primary. */
  readonly unavailable: string[];
  /** The partitions that are served with fewer replicas than they should have. */
  readonly underReplicated: UnderReplicated[];
  /** The moves that are under way. */
  readonly moves: Move[];
  /** How many further moves are planned. */
  readonly plannedMoves: number;
  /** What needs an operator. */
  readonly warnings: string[];
}

function field<T>(name: string, decode: Decoder<T>): Decoder<T> {
  const wrapper = object<Record<string, unknown>>({ [name]: decode });
  return (value) => wrapper(value)[name] as T;
}

const infoFields = { name: text, primary: optional(uint64), firstOffset: uint64, nextOffset: uint64 };
const info = object<PartitionInfo>(infoFields);

export const decodeInfo = json(info);

export const decodeOffset = json(field("offset", uint64));

export const decodePositions = json(field("positions", map(uint64)));

export const decodeDetails = json(
  object<PartitionDetails>({
    ...infoFields,
    id: text,
    policy: object<Policy>({
      maxAgeMs: optional(uint64),
      maxBytes: optional(uint64),
      compression: optional(text),
    }),
    positions: map(uint64),
  }),
);

export const decodeListing = json(
  object({ partitions: array(object<PartitionEntry>({ name: text, id: text })), next: optional(text) }),
);

export const decodeStatus = json(
  object<Status>({
    node: uint64,
    metadataPrimary: optional(uint64),
    backend: text,
    formatVersion: count,
    partitions: array(info),
  }),
);

export const decodeMembers = json(
  object<Members>({
    members: array(object<Member>({ node: uint64, address: text, storeId: optional(text) })),
    settled: flag,
  }),
);

export const decodeOverview = json(
  object<Overview>({
    replicas: optional(count),
    partitions: count,
    metadataPrimary: optional(uint64),
    canStopOne: flag,
    settled: flag,
    nodes: array(
      object<NodeOverview>({
        node: uint64,
        address: text,
        zone: optional(text),
        state: text,
        duty: text,
        votesOnMetadata: flag,
        replicas: count,
        primaries: count,
        usedBytes: optional(uint64),
        roomBytes: optional(uint64),
        canStop: flag,
      }),
    ),
    unavailable: array(text),
    underReplicated: array(object<UnderReplicated>({ name: text, inSync: array(uint64), wanted: count })),
    moves: array(object<Move>({ name: text, from: array(uint64), to: array(uint64), percent: count })),
    plannedMoves: count,
    warnings: array(text),
  }),
);
