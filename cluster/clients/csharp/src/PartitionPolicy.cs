namespace Barelog.Client;

/// <summary>A partition's limits and compression. By default it keeps everything, as it is.</summary>
public sealed record PartitionPolicy
{
    /// <summary>Older records are dropped. It is rounded up to a millisecond.</summary>
    public TimeSpan? MaxAge { get; init; }

    /// <summary>The oldest records are dropped while the others have this many bytes.</summary>
    public long? MaxBytes { get; init; }

    /// <summary>How each node stores new records.</summary>
    public Compression Compression { get; init; }
}

/// <summary>A way to compress records.</summary>
public enum Compression
{
    /// <summary>Records are stored as they are.</summary>
    None,

    /// <summary>The faster.</summary>
    Lz4,

    /// <summary>The smaller.</summary>
    Zstd,

    /// <summary>One that a later server has, and this client cannot set.</summary>
    Other,
}
