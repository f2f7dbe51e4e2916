namespace Barelog.Client;

/// <summary>One node's report on the cluster. It may lag behind the latest writes.</summary>
public sealed record ClusterStatus
{
    /// <summary>The id of the node that answered.</summary>
    public required ulong Node { get; init; }

    /// <summary>The id of the metadata group's primary, if one is known.</summary>
    public required ulong? MetadataPrimary { get; init; }

    /// <summary>How that node reaches its device.</summary>
    public required string Backend { get; init; }

    /// <summary>The format of its store.</summary>
    public required int FormatVersion { get; init; }

    /// <summary>Every partition.</summary>
    public required IReadOnlyList<PartitionInfo> Partitions { get; init; }
}
