namespace Barelog.Client;

/// <summary>A partition's primary and offsets.</summary>
public sealed record PartitionInfo
{
    /// <summary>Its name.</summary>
    public required string Name { get; init; }

    /// <summary>The id of its primary, if one is known.</summary>
    public required ulong? Primary { get; init; }

    /// <summary>The first offset that is kept.</summary>
    public required long FirstOffset { get; init; }

    /// <summary>The offset that the next record gets.</summary>
    public required long NextOffset { get; init; }
}

/// <summary>All about a partition but its records, as of one moment.</summary>
public sealed record PartitionDetails
{
    /// <summary>It differs from that of any other partition that has had the name.</summary>
    public required string Id { get; init; }

    /// <summary>The first offset that is kept.</summary>
    public required long FirstOffset { get; init; }

    /// <summary>The offset that the next record gets.</summary>
    public required long NextOffset { get; init; }

    /// <summary>Its limits and compression.</summary>
    public required PartitionPolicy Policy { get; init; }

    /// <summary>Each consumer's position.</summary>
    public required IReadOnlyDictionary<string, long> Positions { get; init; }
}

/// <summary>One page of a cluster's partitions.</summary>
public sealed record PartitionPage
{
    /// <summary>The partitions, in the order of their names' bytes.</summary>
    public required IReadOnlyList<ListedPartition> Partitions { get; init; }

    /// <summary>The name that the next page begins after, if there is one.</summary>
    public required string? Next { get; init; }
}

/// <summary>A partition in a <see cref="PartitionPage"/>.</summary>
public sealed record ListedPartition
{
    /// <summary>Its name.</summary>
    public required string Name { get; init; }

    /// <summary>Its <see cref="PartitionDetails.Id"/>.</summary>
    public required string Id { get; init; }
}
