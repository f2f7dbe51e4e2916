namespace Barelog.Client;

/// <summary>The state of a cluster at a glance.</summary>
public sealed record ClusterOverview
{
    /// <summary>How many replicas a partition is to have. With <see langword="null"/>, every node has every partition.</summary>
    public required int? Replicas { get; init; }

    /// <summary>How many partitions there are.</summary>
    public required long Partitions { get; init; }

    /// <summary>The id of the metadata group's primary, if one is known.</summary>
    public required ulong? MetadataPrimary { get; init; }

    /// <summary>Whether any one more node may be stopped, with every partition keeping its quorum.</summary>
    public required bool CanStopOne { get; init; }

    /// <summary>Whether no move is under way or planned, and no node has yet to give up its replicas.</summary>
    public required bool Settled { get; init; }

    /// <summary>Each member.</summary>
    public required IReadOnlyList<NodeOverview> Nodes { get; init; }

    /// <summary>The names of the partitions that have no primary.</summary>
    public required IReadOnlyList<string> Unavailable { get; init; }

    /// <summary>The partitions that are served with fewer replicas than they should have.</summary>
    public required IReadOnlyList<UnderReplicatedPartition> UnderReplicated { get; init; }

    /// <summary>The moves that are under way.</summary>
    public required IReadOnlyList<ReplicaMove> Moves { get; init; }

    /// <summary>How many further moves are planned.</summary>
    public required long PlannedMoves { get; init; }

    /// <summary>What needs an operator.</summary>
    public required IReadOnlyList<string> Warnings { get; init; }
}

/// <summary>A member in a <see cref="ClusterOverview"/>.</summary>
public sealed record NodeOverview
{
    /// <summary>Its id.</summary>
    public required ulong Node { get; init; }

    /// <summary><c>HOST:PORT</c>, as the other nodes reach it.</summary>
    public required string Address { get; init; }

    /// <summary>Its zone, if it has one.</summary>
    public required string? Zone { get; init; }

    /// <summary><c>up</c>, <c>down</c>, or <c>dead</c> once its replicas are made again elsewhere.</summary>
    public required string State { get; init; }

    /// <summary><c>active</c>, <c>draining</c>, <c>drained</c> or <c>leaving</c>.</summary>
    public required string Duty { get; init; }

    /// <summary>Whether it is one of the metadata's voters.</summary>
    public required bool VotesOnMetadata { get; init; }

    /// <summary>How many partitions it has, is getting, or has yet to give up.</summary>
    public required long Replicas { get; init; }

    /// <summary>How many it is the primary of.</summary>
    public required long Primaries { get; init; }

    /// <summary>The bytes of its records, if it has answered.</summary>
    public required long? UsedBytes { get; init; }

    /// <summary>What it can take before its partitions refuse appends, if it has answered.</summary>
    public required long? RoomBytes { get; init; }

    /// <summary>Whether every partition, and the metadata, has a quorum without it.</summary>
    public required bool CanStop { get; init; }
}

/// <summary>A partition that lacks a replica, or has one that is down or behind.</summary>
public sealed record UnderReplicatedPartition
{
    /// <summary>Its name.</summary>
    public required string Name { get; init; }

    /// <summary>The nodes whose replicas vote, are up and have caught up.</summary>
    public required IReadOnlyList<ulong> InSync { get; init; }

    /// <summary>How many there should be.</summary>
    public required int Wanted { get; init; }
}

/// <summary>A change of a partition's replicas.</summary>
public sealed record ReplicaMove
{
    /// <summary>The partition's name.</summary>
    public required string Name { get; init; }

    /// <summary>The nodes that give their replicas up.</summary>
    public required IReadOnlyList<ulong> From { get; init; }

    /// <summary>The nodes that get one.</summary>
    public required IReadOnlyList<ulong> To { get; init; }

    /// <summary>How many of a hundred entries those have.</summary>
    public required int Percent { get; init; }
}
