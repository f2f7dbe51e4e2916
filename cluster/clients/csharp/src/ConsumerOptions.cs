namespace Barelog.Client;

/// <summary>The settings of a <see cref="Consumer"/>.</summary>
public sealed record ConsumerOptions
{
    /// <summary>The name under which it stores its position. It begins at that position, if there is one.</summary>
    public string? Name { get; init; }

    /// <summary>Where it begins if it has no stored position. By default that is the first record.</summary>
    public StartAt Start { get; init; }
}

/// <summary>Where a <see cref="Consumer"/> begins.</summary>
public readonly record struct StartAt
{
    /// <summary>At the first record that is kept.</summary>
    public static StartAt First => default;

    /// <summary>At the next record that is appended.</summary>
    public static StartAt End => new() { IsEnd = true };

    internal long? From { get; private init; }

    internal DateTimeOffset? Since { get; private init; }

    internal bool IsEnd { get; private init; }

    /// <summary>At this offset.</summary>
    public static StartAt Offset(long offset)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(offset);
        return new() { From = offset };
    }

    /// <summary>At the first record of this time or later, or else at the end.</summary>
    public static StartAt Time(DateTimeOffset time) => new() { Since = time };
}
