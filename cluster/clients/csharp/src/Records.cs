namespace Barelog.Client;

/// <summary>A record as a partition has it.</summary>
/// <param name="Offset">Its place in the partition.</param>
/// <param name="Time">When the primary took it, to the microsecond.</param>
/// <param name="Data">Its bytes, which share an array with the other records of the same fetch.</param>
public readonly record struct StoredRecord(long Offset, DateTimeOffset Time, ReadOnlyMemory<byte> Data);

/// <summary>A record to import.</summary>
/// <param name="Time">Its time, which is kept to the microsecond.</param>
/// <param name="Data">Its bytes.</param>
public readonly record struct TimedRecord(DateTimeOffset Time, ReadOnlyMemory<byte> Data);

/// <summary>Which records to fetch.</summary>
public sealed record FetchOptions
{
    /// <summary>The first offset to read. By default it is the first that is kept.</summary>
    public long? From { get; init; }

    /// <summary>In place of <see cref="From"/>: begin with the first record of this time or later.</summary>
    public DateTimeOffset? Since { get; init; }

    /// <summary>The most records to return.</summary>
    public long? Count { get; init; }

    /// <summary>The most payload to return, though never less than one record. 1 MiB by default, and cut to 8 MiB.</summary>
    public long? MaxBytes { get; init; }

    /// <summary>How long to wait at the end for a record. It is cut to 30 s.</summary>
    public TimeSpan Wait { get; init; }
}

/// <summary>The records of one fetch.</summary>
public sealed record FetchResult
{
    /// <summary>Consecutive records. There are none only at or past the end.</summary>
    public required IReadOnlyList<StoredRecord> Records { get; init; }

    /// <summary>Where to read on.</summary>
    public required long NextOffset { get; init; }

    /// <summary>The offset that the partition's next record gets.</summary>
    public required long EndOffset { get; init; }
}
